#pragma once

#include <gtest/gtest.h>
#include <headrace/headrace.h>

#include <cstdlib>
#include <filesystem>
#include <numeric>
#include <string>
#include <vector>

namespace headrace::data {

using Ids = std::vector<int64_t>;

inline Ids ids_between(int64_t first, int64_t end) {
  Ids ids(end - first);
  std::iota(ids.begin(), ids.end(), first);
  return ids;
}

/// Of so many batches, or of all.
inline Ids ids_in(Batches batches, int most = -1) {
  Ids ids;
  for (const Batch& batch : batches) {
    std::ranges::copy(batch.values<int64_t>("id"), std::back_inserter(ids));
    if (--most == 0) break;
  }
  return ids;
}

inline Ids ids_in(const Dataset& rows) { return ids_in(rows.iter_batches()); }

inline Ids sorted(Ids ids) {
  std::ranges::sort(ids);
  return ids;
}

template <class Expected, class Action>
void expect_error(Action action, const std::string& part) {
  try {
    static_cast<void>(action());
    ADD_FAILURE() << "nothing was thrown, instead of: " << part;
  } catch (const Expected& error) {
    EXPECT_NE(std::string(error.what()).find(part), std::string::npos) << error.what();
  }
}

class ApiTest : public testing::Test {
 protected:
  static constexpr int64_t kBudget = 32 << 20;

  ApiTest() {
    std::string name = testing::TempDir() + "api-XXXXXX";
    folder = ::mkdtemp(name.data());
    init({.num_cpus = 3,
          .object_store_memory = kBudget,
          .on_warning = [this](const std::string& text) { warnings.push_back(text); }});
  }
  void TearDown() override {
    shutdown();
    std::filesystem::remove_all(folder);
  }

  std::filesystem::path folder;
  std::vector<std::string> warnings;
};

}  // namespace headrace::data
