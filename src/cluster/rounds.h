#pragma once

#include <cstdint>
#include <vector>

#include "cluster/unit.h"

namespace headrace::cluster {

/// Cuts a stream into the rounds of an equal split across nodes, and divides each among the ranks.
///
/// A round is a wave: one lot for each rank, which ran on that rank's node. Each rank keeps its own
/// lot's rows up to an even share, so only the surplus changes nodes. Shares depend on the blocks
/// and the number of ranks alone, and are the same from any round's start.
class Rounds {
 public:
  /// A lot with more than `most_lot_bytes` ends a round early, and is shared out.
  Rounds(int32_t ranks, int64_t most_lot_bytes) : ranks_(ranks), most_lot_bytes_(most_lot_bytes) {}

  /// How many rows each rank gets of the next round, or 0 if its end has not come.
  int64_t next_share(const sched::SliceQueue& input);
  /// Returns each rank's rows of that round, in the stream's order.
  [[nodiscard]] std::vector<std::vector<sched::Slice>> divide(std::vector<sched::Slice> round,
                                                              int64_t share) const;

 private:
  /// How far the search for the round's end has come.
  struct Scan {
    size_t slices = 0;
    int64_t rows = 0;
    int64_t lot = -1;
    int64_t lot_bytes = 0;
    int64_t lot_blocks = 0;
  };

  int32_t ranks_;
  int64_t most_lot_bytes_;
  Scan scan_;
};

}  // namespace headrace::cluster
