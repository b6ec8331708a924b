#include <future>
#include <ranges>

#include "api/fixture.h"

namespace headrace::data {
namespace {

using States = std::vector<std::string>;

constexpr int64_t kRows = 12000;

Dataset shuffled_rows() { return range(kRows).shuffle({.seed = 5, .window_bytes = 16 << 10}); }

std::vector<Ids> read_in_threads(const std::vector<DataIterator>& shards, int most = -1) {
  std::vector<std::future<Ids>> threads;
  threads.reserve(shards.size());
  for (const DataIterator& shard : shards) {
    threads.push_back(std::async(std::launch::async, [shard, most] {
      return ids_in(shard.iter_batches({.batch_size = 100}), most);
    }));
  }
  std::vector<Ids> shares(threads.size());
  std::ranges::transform(threads, shares.begin(), &std::future<Ids>::get);
  return shares;
}

Ids joined(const std::vector<Ids>& parts) {
  Ids all;
  for (const Ids& part : parts) all.insert(all.end(), part.begin(), part.end());
  return all;
}

States states_of(const std::vector<DataIterator>& shards) {
  States states(shards.size());
  std::ranges::transform(shards, states.begin(), &DataIterator::state_dict);
  return states;
}

TEST_F(ApiTest, AnEqualSplitIsExactInEveryEpoch) {
  const Dataset rows = range(kRows + 2);
  const auto shards = rows.streaming_split(3, {.equal = true});
  const std::vector<Ids> shares = read_in_threads(shards);
  for (const Ids& share : shares) EXPECT_EQ(share.size(), kRows / 3);
  EXPECT_EQ(read_in_threads(shards), shares);
  EXPECT_EQ(rows.stats().dropped_rows, 2);
  EXPECT_EQ(rows.stats().consumers.size(), 3);
  const auto keeping = rows.streaming_split(3, {.equal = true, .remainder = Remainder::kKeep});
  EXPECT_EQ(sorted(joined(read_in_threads(keeping))), ids_between(0, kRows + 2));
}

TEST_F(ApiTest, TheShareOfAnAbsentConsumerComesBackFromDisk) {
  constexpr int64_t kManyRows = 3 * kBudget / 8;
  const Dataset rows = range(kManyRows);
  int64_t total = 0;
  for (const DataIterator& shard : rows.streaming_split(2, {.equal = true})) {
    for (const Batch& batch : shard.iter_batches({.batch_size = std::nullopt})) {
      const auto ids = batch.values<int64_t>("id");
      total += std::reduce(ids.begin(), ids.end());
    }
  }
  EXPECT_EQ(total, kManyRows * (kManyRows - 1) / 2);
  EXPECT_GT(rows.stats().spilled_bytes, 0);
  EXPECT_EQ(warnings.size(), 1);
}

TEST_F(ApiTest, AStateGoesOnWithTheNextBatchAndTheEpochsAfter) {
  const BatchOptions options{.batch_size = 100, .local_shuffle_buffer_size = 500};
  const DataIterator whole = shuffled_rows().iterator();
  const std::string at_start = whole.state_dict();
  const std::vector<Ids> epochs{ids_in(whole.iter_batches(options)),
                                ids_in(whole.iter_batches(options))};

  const DataIterator first = shuffled_rows().iterator();
  first.load_state_dict(at_start);
  const Ids before = ids_in(first.iter_batches(options), 37);
  const DataIterator second = shuffled_rows().iterator();
  second.load_state_dict(first.state_dict() + "\n");
  expect_error<InvalidError>([&] { return ids_in(second.iter_batches()); }, "shuffle");
  EXPECT_EQ(joined({before, ids_in(second.iter_batches(options))}), epochs[0]);
  EXPECT_EQ(ids_in(second.iter_batches(options)), epochs[1]);
}

TEST_F(ApiTest, ASplitResumesWithTheSameOrAnotherNumberOfConsumers) {
  for (const bool equal : {true, false}) {
    const auto two = shuffled_rows().streaming_split(2, {.equal = equal});
    const Ids before = joined(read_in_threads(two, 9));
    const States states = states_of(two);

    const auto again = shuffled_rows().streaming_split(2, {.equal = equal});
    for (size_t rank = 0; rank < 2; ++rank) again[rank].load_state_dict(states[rank]);
    EXPECT_EQ(sorted(joined({before, joined(read_in_threads(again))})), ids_between(0, kRows));

    const auto three = shuffled_rows().streaming_split(3, {.equal = equal, .resume_from = states});
    EXPECT_EQ(sorted(joined({before, joined(read_in_threads(three))})), ids_between(0, kRows));
  }
}

TEST_F(ApiTest, AStateFromBeforeTheFirstBatchIsOfTheEpochThatHasStarted) {
  const auto whole = [] { return shuffled_rows().iterator(); };
  const auto shard = [] { return shuffled_rows().streaming_split(1, {.equal = true}).front(); };
  for (const auto& make : {std::function(whole), std::function(shard)}) {
    const DataIterator first = make();
    for (const int most : {-1, 2, -1}) {
      Batches started = first.iter_batches();
      const DataIterator second = make();
      second.load_state_dict(first.state_dict());
      EXPECT_EQ(ids_in(second.iter_batches(), most), ids_in(std::move(started), most));
    }
  }
}

TEST_F(ApiTest, AnEditOfAPaddedRowReachesNoOtherConsumer) {
  const auto shards = range(4).streaming_split(3, {.equal = true, .remainder = Remainder::kPad});
  std::vector<Ids> shares;
  for (const DataIterator& shard : shards) {
    Ids& share = shares.emplace_back();
    for (Batch& batch : shard.iter_batches({.batch_size = 1})) {
      share.push_back(std::exchange(batch.mutable_values<int64_t>("id").front(), -1));
    }
  }
  EXPECT_EQ(shares, (std::vector<Ids>{{0, 3}, {1, 3}, {2, 3}}));
}

TEST_F(ApiTest, AViewThatTakesSomeBatchesLosesNone) {
  const DataIterator rows = range(50).iterator();
  Batches batches = rows.iter_batches({.batch_size = 10});
  for (const Batch& batch : batches | std::views::take(3)) EXPECT_EQ(batch.num_rows(), 10);
  const DataIterator resumed = range(50).iterator();
  resumed.load_state_dict(rows.state_dict());
  EXPECT_EQ(ids_in(resumed.iter_batches()), ids_between(30, 50));
  EXPECT_EQ(ids_in(std::move(batches)), ids_between(30, 50));
}

TEST_F(ApiTest, AWrongStateIsRefused) {
  const States states = states_of(range(9).streaming_split(2, {.equal = true}));
  const DataIterator rows = range(9).iterator();
  std::string damaged = rows.state_dict();
  damaged.at(20) ^= 1;
  const auto refuses = [](const DataIterator& iterator, const std::string& state,
                          const char* part) {
    expect_error<InvalidError>([&] { iterator.load_state_dict(state); }, part);
  };
  refuses(rows, states[0], "resume_from");
  refuses(range(10).iterator(), rows.state_dict(), "other files, steps");
  for (const std::string& state : {damaged, std::string(), std::string("headrace-state")}) {
    refuses(rows, state, "damaged");
  }
  refuses(rows, "headrace-state 2 anything", "upgrade");
  refuses(range(9).with_context({.preserve_order = false}).iterator(), states[0], "preserve_order");
}

// A state of format version 1, which every release must open.
TEST_F(ApiTest, AStoredStateOfVersionOneResumes) {
  const DataIterator rows =
      shuffled_rows().map_batches([](Batch batch) { return batch; }).iterator();
  const Ids ids = ids_in(rows.iter_batches({.batch_size = 100}), 50);
  rows.load_state_dict(
      "headrace-state 1 -1379340454231348589 1 0 0 0 0 0 -7676943577898030054 0 5000 91 4896 5020 "
      "1 4896 0 0 10 2 6 192 192 128 128 128 128 128 128 8 375 750 1 375 1 0 0 0 375 750 1 375 1 0 "
      "0 0 375 750 1 375 1 0 0 0 375 750 1 375 1 0 0 0 375 750 1 375 1 0 0 0 375 750 1 375 1 0 0 0 "
      "375 750 1 375 1 0 0 0 375 750 1 375 1 0 0 0 1 0 5000 0 1 0 0 0 0 -152492131729739002");
  EXPECT_EQ(sorted(joined({ids, ids_in(rows.iter_batches())})), ids_between(0, kRows));
}

}  // namespace
}  // namespace headrace::data
