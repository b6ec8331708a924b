#pragma once

#include <cstdint>
#include <tuple>

#include "headrace/stats.h"
#include "os/wire.h"

namespace headrace {

/// Adds all but the time and the consumers of a pass that is part of `whole`, and so its stages.
void append(Stats& whole, const Stats& part);
/// Likewise for a part that ran beside others: it adds to the stages of the same name.
void merge(Stats& whole, Stats part);
/// Adds a consumer in its place, or replaces what was known of it.
void set_consumer(Stats& stats, const ConsumerStats& consumer);

void add_scaled(Seconds& sum, const Seconds& more, double factor);
double total(const Seconds& seconds);

/// The whole engine's memory, in bytes.
struct MemoryStats {
  int64_t budget = 0;
  int64_t in_use = 0;
  int64_t peak = 0;
  int64_t cached = 0;        ///< The part of `in_use` in caches and consumers' buffers.
  int64_t arena_in_use = 0;  ///< Also counts batches that users hold, and their own tables.
  int64_t arena_resident = 0;
  int64_t spilled = 0;  ///< All that was ever written to spill files.
  static auto fields(auto& s) {
    return std::tie(s.budget, s.in_use, s.peak, s.cached, s.arena_in_use, s.arena_resident,
                    s.spilled);
  }
};

template <>
struct wire::Layout<Seconds> {
  static auto fields(auto& s) {
    return std::tie(s.busy, s.input, s.memory, s.order, s.cores, s.output);
  }
};
template <>
struct wire::Layout<StepStats> {
  static auto fields(auto& s) { return std::tie(s.name, s.kind, s.seconds); }
};
template <>
struct wire::Layout<StageStats> {
  static auto fields(auto& s) {
    return std::tie(s.name, s.workers, s.tasks, s.retries, s.blocks, s.rows, s.bytes,
                    s.expected_rows, s.time, s.holdup, s.steps);
  }
};
template <>
struct wire::Layout<ConsumerStats> {
  static auto fields(auto& s) {
    return std::tie(s.rank, s.role, s.batches, s.rows, s.seconds, s.starved_seconds,
                    s.batching_seconds, s.first_delay, s.p50_delay, s.p95_delay, s.longest_delay);
  }
};
template <>
struct wire::Layout<Stats> {
  static auto fields(auto& s) {
    return std::tie(s.pass, s.seconds, s.cores, s.stages, s.consumers, s.equal, s.rows,
                    s.expected_rows, s.dropped_rows, s.skips, s.skipped, s.failure, s.budget_bytes,
                    s.peak_bytes, s.spilled_bytes, s.nodes, s.handed_bytes, s.crossed_bytes);
  }
};

}  // namespace headrace
