#include "derive/window_cutter.h"

#include <algorithm>

namespace headrace {
namespace {

/// A window is made of at least this many runs of rows, so that every lane has a part in it.
constexpr int64_t kPiecesInWindow = 32;
constexpr size_t kFirstLaneNote = 2;

}  // namespace

WindowCutter::WindowCutter(const ShuffleStream& operation, size_t inputs, uint64_t seed,
                           const Waypoint& from)
    : window_bytes_(operation.window_bytes) {
  for (size_t index = 0; index < inputs; ++index) {
    const auto input = operation.inputs.empty() ? ShuffleStream::Input{} : operation.inputs[index];
    const int32_t lanes = std::max(input.lanes, 1);
    for (int32_t lane = 0; lane < lanes; ++lane) {
      Opening& opening = openings_.emplace_back(Opening{index, input_of(from, lanes_.size())});
      if (input.lanes > 0) opening.order = {random_at(~seed, index), lane, lanes};
      lanes_.push_back({.weight = static_cast<double>(input.weight) / lanes,
                        .block_row = opening.from.index,
                        .taken = note_of(from, kFirstLaneNote + lanes_.size())});
    }
  }
}

std::optional<size_t> WindowCutter::next_lane() const {
  const auto lane = std::ranges::min_element(lanes_, {}, [](const Lane& each) {
    return std::pair(each.has_ended,
                     static_cast<double>(each.block_row + each.taken) / each.weight);
  });
  return lane->has_ended ? std::nullopt : std::optional<size_t>(lane - lanes_.begin());
}

void WindowCutter::give_block(size_t lane, int64_t rows, int64_t bytes) {
  lanes_[lane].rows = rows;
  lanes_[lane].row_bytes = std::max<int64_t>(bytes / rows, 1);
}

WindowCutter::Run WindowCutter::cut(size_t lane) {
  Lane& from = lanes_[lane];
  const int64_t rows =
      std::min(std::max<int64_t>(window_bytes_ / kPiecesInWindow / from.row_bytes, 1),
               from.rows - from.taken);
  const Run run{from.taken, std::max<int64_t>(rows, 0), rows * from.row_bytes};
  from.taken += rows;
  if (from.taken < from.rows) return run;
  from.block_row += std::exchange(from.rows, 0);
  from.taken = 0;
  return run;
}

std::vector<int64_t> WindowCutter::notes(int64_t window) const {
  std::vector<int64_t> notes{window, 0};
  for (const Lane& lane : lanes_) notes.push_back(lane.taken);
  return notes;
}

}  // namespace headrace
