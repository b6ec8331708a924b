// A generator that could make 1 GiB at once waits at its yield, for a slow consumer.

#include <headrace/headrace.h>

#include <algorithm>
#include <atomic>
#include <chrono>
#include <iostream>
#include <thread>

#include "support.h"

namespace {

using headrace::data::Batch;

constexpr int64_t kMiB = 1 << 20;
constexpr int64_t kBudget = 64 * kMiB;
constexpr int64_t kSeeds = 4;
constexpr int64_t kBlocksPerSeed = 64;
constexpr int64_t kBlockRows = 4;  // of 1 MiB each

void example(const std::filesystem::path& /*folder*/) {
  headrace::init({.num_cpus = 2, .object_store_memory = kBudget});

  std::atomic<int64_t> made = 0;
  const auto grow = [&](const Batch& seeds, const headrace::data::Yield& yield) {
    for (const int64_t seed : seeds.values<int64_t>("id")) {
      for (int64_t block = 0; block < kBlocksPerSeed; ++block) {
        Batch wide(kBlockRows);
        std::ranges::fill(wide.add_column<uint8_t>("data", {kMiB}), static_cast<uint8_t>(seed));
        made += kBlockRows;
        yield(std::move(wide));
      }
    }
  };
  const auto rows = headrace::data::range(kSeeds).map_batches(grow, {.name = "grow"});

  int64_t taken = 0;
  int64_t furthest_ahead = 0;
  // It asks for far more prefetch than the budget has room for.
  for (const Batch& batch :
       rows.iter_batches({.batch_size = kBlockRows, .prefetch_batches = 1000})) {
    require(batch.values<uint8_t>("data").back() == taken / (kBlocksPerSeed * kBlockRows),
            "the rows come in order");
    taken += batch.num_rows();
    furthest_ahead = std::max(furthest_ahead, made - taken);
    std::this_thread::sleep_for(std::chrono::milliseconds(5));  // a training step
  }

  std::cout << rows.stats();
  require(taken == kSeeds * kBlocksPerSeed * kBlockRows, "every row arrives");
  require(furthest_ahead * kMiB <= kBudget + (4 * kBlockRows * kMiB), "the generator waits");
  require(rows.stats().spilled_bytes == 0, "nothing goes to disk");
}

}  // namespace

int main() { return run(example); }
