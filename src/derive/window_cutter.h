#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <vector>

#include "derive/workshop.h"

namespace headrace {

/// Decides, from the sizes of its lanes' blocks alone, which rows make each window of a streaming
/// shuffle. A waypoint notes the window and the block in it, and then how far each lane is into a
/// block.
class WindowCutter {
 public:
  struct Run {
    int64_t first = 0;  ///< In the lane's block.
    int64_t rows = 0;
    int64_t bytes = 0;
  };

  /// `seed` is the epoch's.
  WindowCutter(const ShuffleStream& operation, size_t inputs, uint64_t seed, const Waypoint& from);

  /// How to read each lane.
  [[nodiscard]] const std::vector<Opening>& openings() const { return openings_; }
  /// The lane that is furthest behind, or nothing when all have ended.
  [[nodiscard]] std::optional<size_t> next_lane() const;
  [[nodiscard]] bool needs_block(size_t lane) const { return lanes_[lane].rows == 0; }
  void give_block(size_t lane, int64_t rows, int64_t bytes);
  void end(size_t lane) { lanes_[lane].has_ended = true; }
  /// Takes the next rows of the lane's block, which may be none.
  Run cut(size_t lane);

  /// The number of the first row of the lane's block.
  [[nodiscard]] int64_t block_row(size_t lane) const { return lanes_[lane].block_row; }
  /// Those of a window that starts here.
  [[nodiscard]] std::vector<int64_t> notes(int64_t window) const;

 private:
  struct Lane {
    double weight = 1;
    int64_t block_row = 0;
    int64_t taken = 0;
    int64_t rows = 0;
    int64_t row_bytes = 0;
    bool has_ended = false;
  };

  int64_t window_bytes_;
  std::vector<Opening> openings_;
  std::vector<Lane> lanes_;
};

}  // namespace headrace
