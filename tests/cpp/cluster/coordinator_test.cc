// The coordinator among simulated nodes, which are slow at random, and are lost and added.

#include <gtest/gtest.h>

#include <cstdlib>
#include <numeric>

#include "cluster/simulated_cluster.h"

namespace headrace::cluster {
namespace {

using Layout = SimulatedCluster::Setup;
using Shares = std::vector<std::vector<RowRange>>;

constexpr int64_t kMiB = 1 << 20;
constexpr int kMostSteps = 2'000'000;

int64_t seeds() {
  const char* given = std::getenv("HEADRACE_SIMULATIONS");  // NOLINT(*-mt-unsafe)
  return given != nullptr ? std::strtoll(given, nullptr, 10) / 10 : 300;
}

/// `event` is called before each step.
Shares run_to_end(
    SimulatedCluster& cluster, size_t ranks, const std::function<void()>& event = [] {}) {
  int steps = 0;
  do {
    event();
  } while (cluster.step() && ++steps < kMostSteps);
  EXPECT_LT(steps, kMostSteps) << "it has stalled";
  Shares shares;
  while (shares.size() < ranks)
    shares.push_back(cluster.rows_of(static_cast<int32_t>(shares.size())));
  return shares;
}

int64_t count_of(const std::vector<RowRange>& ranges) {
  return std::accumulate(ranges.begin(), ranges.end(), int64_t{0},
                         [](int64_t rows, RowRange range) { return rows + range.count; });
}

Layout random_layout(uint64_t seed) {
  std::mt19937_64 random(seed);
  const auto below = [&](int64_t end) { return static_cast<int32_t>(random() % end); };
  Layout setup{.nodes = 2 + below(5),
               .cores = 1 + below(4),
               .budget = kMiB << below(11),
               .rows = below(4) == 0 ? below(8) : below(3000),
               .row_bytes = kMiB / 4,
               .block_bytes = kMiB << below(4),
               .dealing = {1 + below(5), below(3) > 0, Remainder::kKeep},
               .has_hints = below(2) == 0,
               .pace = 0.2 + (0.1 * below(9)),
               .batches_at_once = 1 + below(3),
               .seed = seed};
  if (setup.dealing.equal && below(3) == 0)
    setup.dealing.round_rows = int64_t{setup.dealing.consumers} * (1 + below(40));
  for (int32_t later = below(3); later > 0; --later) {
    setup.later_segments.push_back({.name = "Map",
                                    .batch_rows = below(2) == 0 ? 0 : 1 + below(200),
                                    .concurrency = {.most = 1 + below(6)}});
  }
  while (std::ssize(setup.homes) < setup.dealing.consumers) setup.homes.push_back(below(2));
  return setup;
}

TEST(Coordinator, GivesEachRowOnceWhileNodesAreLostAndAdded) {
  for (int64_t seed = 0; seed < seeds() && !HasFailure(); ++seed) {
    SCOPED_TRACE("seed " + std::to_string(seed));
    const Layout setup = random_layout(seed);
    SimulatedCluster cluster(setup);
    std::mt19937_64 random(~seed);
    NodeId nodes = setup.nodes;
    int kills = 0;
    const Shares shares = run_to_end(cluster, setup.homes.size(), [&] {
      if (random() % 100 == 0 && nodes < 10) {
        cluster.add_node();
        ++nodes;
      }
      if (random() % 30 == 0 && nodes > 2 && ++kills <= 3)
        cluster.kill(2 + static_cast<NodeId>(random() % (nodes - 2)));
    });
    std::vector<RowRange> all;
    for (int32_t rank = 0; const std::vector<RowRange>& share : shares) {
      all.insert(all.end(), share.begin(), share.end());
      if (!setup.dealing.is_fixed()) continue;
      EXPECT_EQ(count_of(share), setup.dealing.share_of(setup.rows, rank++));
      EXPECT_TRUE(std::ranges::is_sorted(share, {}, &RowRange::first));
    }
    EXPECT_EQ(count_of(all), setup.rows);
    EXPECT_EQ(RowSet(all), RowSet({{0, setup.rows}}));
    for (int step = 0; step < 200; ++step) cluster.step();
    EXPECT_EQ(cluster.blocks_and_strands_left(), 0);
  }
}

TEST(Coordinator, DealsTheSameEqualSharesWhateverTheNodesAndTheTiming) {
  for (int64_t seed = 0; seed < seeds() && !HasFailure(); ++seed) {
    SCOPED_TRACE("seed " + std::to_string(seed));
    Layout one = random_layout(seed);
    one.dealing.equal = true;
    Layout other = random_layout(~seed);
    std::tie(other.rows, other.block_bytes, other.dealing, other.later_segments) =
        std::tie(one.rows, one.block_bytes, one.dealing, one.later_segments);
    other.homes.assign(one.homes.size(), 1);
    SimulatedCluster first(one);
    SimulatedCluster second(other);
    EXPECT_EQ(run_to_end(first, one.homes.size()), run_to_end(second, one.homes.size()));
  }
}

Layout ingest(bool equal) {
  return {.nodes = 4,
          .rows = 100'000,
          .row_bytes = 100 << 10,
          .block_bytes = 4 * kMiB,
          .dealing = {4, equal},
          .homes = {0, 1, 2, 3},
          .pace = 0.7};
}

TEST(Coordinator, KeepsRowsOnTheirConsumersNodesAndWithinTheBudget) {
  for (const bool equal : {false, true}) {
    for (const int64_t batch_rows : {0, 64}) {
      Layout setup = ingest(equal);
      if (batch_rows > 0) setup.later_segments = {{.name = "Map", .batch_rows = batch_rows}};
      SimulatedCluster cluster(setup);
      run_to_end(cluster, 4);
      EXPECT_LT(cluster.stats().crossed_bytes,
                cluster.stats().handed_bytes / (batch_rows > 0 ? 10 : 50));
      EXPECT_LE(cluster.most_bytes_on_a_node(), setup.budget / 2);
    }
  }
}

TEST(Coordinator, PutsNodesWithNoConsumerToWork) {
  Layout setup = ingest(/*equal=*/true);
  setup.homes.assign(4, 0);
  SimulatedCluster cluster(setup);
  run_to_end(cluster, 4);
  EXPECT_EQ(cluster.stats().nodes, 4);
  EXPECT_LE(cluster.most_bytes_on_a_node(), setup.budget / 2);
}

TEST(Coordinator, SaysWhatAStageLacks) {
  Layout setup = ingest(/*equal=*/true);
  setup.later_segments = {{.name = "Score", .concurrency = {.most = 1, .gpus = 2}}};
  SimulatedCluster cluster(setup);
  try {
    run_to_end(cluster, 4);
    FAIL();
  } catch (const Error& error) {
    EXPECT_STREQ(error.what(), "Score needs a node with 2 GPU, and the most that any has is 0 GPU");
  }
}

}  // namespace
}  // namespace headrace::cluster
