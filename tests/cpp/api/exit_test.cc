// Each case runs in a new process, which has not used Arrow before.

#include <future>
#include <thread>

#include "api/fixture.h"

namespace headrace::data {
namespace {

constexpr int kRuns = 5;
constexpr int kStatus = 7;

Dataset endless() {
  return range(int64_t{1} << 40).map_batches([](Batch& batch) {
    static const std::vector<int64_t> table(1 << 16, 1);
    for (int64_t& id : batch.mutable_values<int64_t>("id")) id = table.at(id % std::ssize(table));
  });
}

void exit_in_a_loop() {
  if (endless().iter_batches().next()) std::exit(kStatus);  // NOLINT(*-mt-unsafe)
}

[[maybe_unused]] void exit_beside_a_loop() {
  std::promise<void> begun;
  std::thread([&begun] {
    Batches batches = endless().iter_batches();
    batches.next();
    begun.set_value();
    while (batches.next()) {
    }
  }).detach();
  begun.get_future().wait();
  std::exit(kStatus);  // NOLINT(*-mt-unsafe)
}

TEST(ExitDeathTest, TheEngineStopsBeforeAnyStaticGoes) {
  GTEST_FLAG_SET(death_test_style, "threadsafe");
  for (int run = 0; run < kRuns; ++run) {
    EXPECT_EXIT(exit_in_a_loop(), testing::ExitedWithCode(kStatus), "");
#ifndef __SANITIZE_THREAD__  // which sees no order between an exit and a thread that is not joined
    EXPECT_EXIT(exit_beside_a_loop(), testing::ExitedWithCode(kStatus), "");
#endif
  }
}

}  // namespace
}  // namespace headrace::data
