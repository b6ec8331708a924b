// Four threads share a shuffled Parquet data set, stop part of the way, and three finish the epoch.

#include <headrace/headrace.h>

#include <algorithm>
#include <future>
#include <iostream>
#include <numeric>
#include <string>
#include <vector>

#include "support.h"

namespace {

using headrace::data::Batch;
using headrace::data::DataIterator;

constexpr int64_t kRows = 120'000;

/// Has a thread take at most so many batches from each shard. Returns all their ids.
std::vector<int64_t> train(const std::vector<DataIterator>& shards, int most_batches) {
  const auto loop = [most_batches](const DataIterator& shard) {
    std::vector<int64_t> ids;
    for (int batches = 0; const Batch& batch : shard.iter_batches({.batch_size = 500})) {
      std::ranges::copy(batch.values<int64_t>("id"), std::back_inserter(ids));
      if (++batches == most_batches) break;
    }
    return ids;
  };
  std::vector<std::future<std::vector<int64_t>>> threads;
  threads.reserve(shards.size());
  for (const DataIterator& shard : shards)
    threads.push_back(std::async(std::launch::async, loop, shard));
  std::vector<int64_t> all;
  for (auto& thread : threads) std::ranges::copy(thread.get(), std::back_inserter(all));
  return all;
}

void example(const std::filesystem::path& folder) {
  headrace::data::range(kRows).write_parquet(folder, {.max_rows_per_file = 10'000});
  const auto rows = headrace::data::read_parquet(folder).shuffle({.seed = 7});

  const std::vector<DataIterator> four = rows.streaming_split(4, {.equal = true});
  std::vector<int64_t> ids = train(four, 15);
  require(ids.size() == size_t{4} * 15 * 500, "each thread has had its batches");
  require(!std::ranges::is_sorted(ids.begin(), ids.begin() + 500), "the rows are shuffled");

  // These are what a checkpoint would hold.
  std::vector<std::string> states(four.size());
  std::ranges::transform(four, states.begin(), &DataIterator::state_dict);
  const auto three = rows.streaming_split(3, {.equal = true, .resume_from = states});
  std::ranges::copy(train(three, -1), std::back_inserter(ids));

  std::cout << rows.stats();
  std::vector<int64_t> expected(kRows);
  std::iota(expected.begin(), expected.end(), 0);
  std::ranges::sort(ids);
  require(ids == expected, "each row arrives once");
}

}  // namespace

int main() { return run(example); }
