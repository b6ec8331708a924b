#include "cluster/rounds.h"

#include <algorithm>

namespace headrace::cluster {
namespace {

/// So that a generator of small blocks is not awaited for ever.
constexpr int64_t kMostLotBlocks = 256;

}  // namespace

int64_t Rounds::next_share(const sched::SliceQueue& input) {
  bool has_ended = false;
  while (!has_ended && scan_.slices < input.slices().size()) {
    const sched::Slice& slice = input.slices()[scan_.slices];
    if (const int64_t lot = Block::of(slice).lot; lot != scan_.lot) {
      has_ended = scan_.rows >= ranks_ && lot / ranks_ != scan_.lot / ranks_;
      if (has_ended) break;
      scan_ = {scan_.slices, scan_.rows, lot};
    }
    ++scan_.slices;
    scan_.rows += slice.rows;
    scan_.lot_bytes += slice.bytes();
    has_ended = (++scan_.lot_blocks >= kMostLotBlocks || scan_.lot_bytes >= most_lot_bytes_) &&
                scan_.rows >= ranks_;
  }
  return has_ended || input.closed() ? std::exchange(scan_, {}).rows / ranks_ : 0;
}

std::vector<std::vector<sched::Slice>> Rounds::divide(std::vector<sched::Slice> round,
                                                      int64_t share) const {
  std::vector<std::vector<sched::Slice>> shares(ranks_);
  std::vector<int64_t> lacking(ranks_, share);
  const auto give = [&](sched::Slice& slice, size_t rank) {
    const int64_t rows = std::min(slice.rows, lacking[rank]);
    if (rows == 0) return;
    shares[rank].push_back({slice.block, slice.first, rows});
    lacking[rank] -= rows;
    slice.first += rows;
    slice.rows -= rows;
  };
  for (sched::Slice& slice : round) give(slice, Block::of(slice).lot % ranks_);
  for (size_t rank = 0; sched::Slice& slice : round) {
    for (give(slice, rank); slice.rows > 0; give(slice, rank)) ++rank;
  }
  for (std::vector<sched::Slice>& slices : shares) {
    std::ranges::sort(slices, {}, [](const sched::Slice& slice) { return slice.indices().first; });
  }
  return shares;
}

}  // namespace headrace::cluster
