#pragma once

#include <algorithm>
#include <cstdint>
#include <string>
#include <tuple>
#include <vector>

namespace headrace {

struct StageStats {
  std::string name;
  int64_t tasks = 0;
  int64_t blocks = 0;
  int64_t rows = 0;
  int64_t bytes = 0;
  double busy_seconds = 0;  ///< Summed over workers, without their waits for memory.
  bool limited_by_order = false;
  int64_t retries = 0;
  static auto fields(auto& s) {
    return std::tie(s.name, s.tasks, s.blocks, s.rows, s.bytes, s.busy_seconds, s.limited_by_order,
                    s.retries);
  }
};

/// One pass over a plan, as far as it had come when a consumer left it.
struct PassStats {
  std::vector<StageStats> stages;
  double seconds = 0;
  int64_t dropped_rows = 0;
  int64_t spilled_bytes = 0;
  int64_t skips = 0;                 ///< The blocks and files that were given up for their errors.
  std::vector<std::string> skipped;  ///< The first of them, described.
  /// On a cluster: the bytes handed to consumers and later stages, and those that changed nodes.
  int64_t handed_bytes = 0;
  int64_t crossed_bytes = 0;
  int32_t nodes = 0;  ///< Those that ran its tasks.
  static auto fields(auto& s) {
    return std::tie(s.stages, s.seconds, s.dropped_rows, s.spilled_bytes, s.skips, s.skipped,
                    s.handed_bytes, s.crossed_bytes, s.nodes);
  }

  /// Adds all but the time of a pass that is part of this one.
  void add(const PassStats& part) {
    stages.insert(stages.end(), part.stages.begin(), part.stages.end());
    dropped_rows += part.dropped_rows;
    spilled_bytes += part.spilled_bytes;
    skips += part.skips;
    handed_bytes += part.handed_bytes;
    crossed_bytes += part.crossed_bytes;
    nodes = std::max(nodes, part.nodes);
    skipped.insert(skipped.end(), part.skipped.begin(), part.skipped.end());
  }
};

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

}  // namespace headrace
