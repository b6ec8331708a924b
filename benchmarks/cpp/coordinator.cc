// A cluster's coordinator alone, among simulated nodes. Only the time inside it counts.

#include <benchmark/benchmark.h>

#include <numeric>

#include "cluster/simulated_cluster.h"

namespace headrace::cluster {
namespace {

constexpr int64_t kRowBytes = 10 << 10;
constexpr int64_t kGiB = int64_t{1} << 30;

/// The bulk ingest, on nodes of 16 cores with one consumer each. An item is a block of 4 MiB.
void coordinate(benchmark::State& state) {
  const auto nodes = static_cast<int32_t>(state.range(0));
  const int64_t gib = int64_t{nodes} * state.range(1);
  SimulatedCluster::Setup setup{.nodes = nodes,
                                .cores = 16,
                                .budget = 8 * kGiB,
                                .rows = gib * kGiB / kRowBytes / nodes * nodes,
                                .row_bytes = kRowBytes,
                                .block_bytes = kDefaultBlockBytes,
                                .dealing = {nodes, state.range(2) != 0},
                                .homes = std::vector<NodeId>(nodes),
                                .batches_at_once = static_cast<int32_t>(state.range(3))};
  std::iota(setup.homes.begin(), setup.homes.end(), 0);
  int64_t blocks = 0;
  for ([[maybe_unused]] auto turn : state) {
    SimulatedCluster cluster(setup);
    while (cluster.step()) {
    }
    int64_t rows = 0;
    for (int32_t rank = 0; rank < nodes; ++rank) {
      for (const RowRange range : cluster.rows_of(rank)) rows += range.count;
    }
    if (rows != setup.rows) state.SkipWithError("the consumers did not get each row once");
    state.SetIterationTime(cluster.work().time.count());
    blocks += cluster.work().blocks;
    state.counters["calls_per_GiB"] =
        static_cast<double>(cluster.work().batches) / static_cast<double>(gib);
    state.counters["crossed"] = static_cast<double>(cluster.stats().crossed_bytes) /
                                static_cast<double>(cluster.stats().handed_bytes);
  }
  state.SetItemsProcessed(blocks);
}
BENCHMARK(coordinate)
    ->ArgNames({"nodes", "GiB_each", "equal", "at_once"})
    ->Args({20, 10, 1, 1})
    ->Args({20, 10, 0, 1})
    ->Args({1000, 1, 1, 1})
    ->Args({1000, 1, 0, 1})
    ->Args({1000, 1, 1, 16})
    ->Args({1000, 1, 0, 16})
    ->Unit(benchmark::kMillisecond)
    ->UseManualTime();

}  // namespace
}  // namespace headrace::cluster
