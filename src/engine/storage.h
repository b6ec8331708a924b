#pragma once

#include <algorithm>
#include <cstdint>
#include <memory>
#include <string>
#include <vector>

#include "block/spill_file.h"
#include "engine/parking.h"
#include "memory/arena.h"
#include "memory/budget.h"
#include "memory/page_allocator.h"
#include "sched/actions.h"
#include "stats/stats.h"

namespace headrace {

/// Rows of an encoded block in the arena or on disk. Holding it keeps them there.
struct Placed {
  static Placed of(const sched::Piece& piece) {
    return {piece.extent, nullptr, piece.block_bytes, piece.first, piece.rows};
  }

  std::shared_ptr<const Extent> extent;  // exactly one of these two is set
  std::shared_ptr<const SpillRegion> region;
  int64_t size = 0;
  int64_t first = 0;
  int64_t rows = 0;
};

/// The blocks of a materialised dataset, or of a user's tables.
struct Store {
  std::vector<Placed> blocks;
  std::vector<Lease> charges;
  std::shared_ptr<const Store> whole;  ///< For a slice: the store that is charged for its blocks.
};

/// Some consecutive rows of blocks that each have a `first` and `rows`.
template <class Stored>
std::vector<Stored> rows_of(const std::vector<Stored>& blocks, int64_t first, int64_t rows) {
  std::vector<Stored> slices;
  for (Stored block : blocks) {
    const int64_t skipped = std::clamp<int64_t>(first, 0, block.rows);
    first -= skipped;
    block.first += skipped;
    block.rows = std::min(block.rows - skipped, rows);
    if (block.rows <= 0) continue;
    rows -= block.rows;
    slices.push_back(std::move(block));
  }
  return slices;
}

std::shared_ptr<Store> slice_of(const std::shared_ptr<const Store>& whole, int64_t first,
                                int64_t rows);

/// The engine's memory: the arena, the budget, and the cache's share of it. It belongs to the
/// engine's thread, and outlives every extent and lease.
class Storage {
 public:
  Storage(int64_t budget, std::string spill_folder);

  /// Before any session: lets workers park their blocks.
  void open_parking();
  /// Before the end: the parked blocks that clients have been sent stay while they have sessions.
  void leave_parking() { pages_.on_extent_end = nullptr; }
  /// Null unless the block at the offset is parked.
  [[nodiscard]] Table parked(int64_t offset) const {
    return parking_ ? parking_->find(offset) : nullptr;
  }

  /// Room off the budget. Throws Error.
  Placed allocate(int64_t size, int64_t rows, bool on_disk);
  /// Adds a block to a store and to the budget, unless caches already hold half of it.
  bool keep(Store& store, const Placed& block);
  /// Reserves a new block's room for a store, if both the budget and the cache's half have it.
  bool charge(Store& store, int64_t size);
  /// Room that is charged, as long as it is held, as by `charge`; or else room on disk.
  Placed shelve(int64_t size, int64_t rows);
  /// Charges for a block on its way between a cluster's stages, if such blocks have under half the
  /// budget, and with the caches leave a quarter of it to the pipelines.
  bool carry(Store& owner, int64_t size);
  /// Like `shelve`, but charged as by `carry`.
  Placed receive(int64_t size, int64_t rows);
  /// Replaces `charges` by as much of `bytes` as the budget and the cache's half have room for.
  void recharge(std::vector<Lease>& charges, int64_t bytes);
  /// Gives back to the kernel the free pages beyond the budget, or all of them when `idle`.
  void trim(bool idle);

  void note_grant(int64_t bytes) { largest_grant_ = std::max(largest_grant_, bytes); }
  void note_spill(int64_t bytes) { spilled_ += bytes; }
  [[nodiscard]] int64_t spilled() const { return spilled_; }
  [[nodiscard]] MemoryStats stats() const;

  [[nodiscard]] const Fd& file() const { return file_; }
  [[nodiscard]] const std::string& address() const { return address_; }
  [[nodiscard]] const std::string& spill_folder() const { return spill_folder_; }
  Arena& arena() { return *arena_; }
  Budget& budget() { return budget_; }
  PageAllocator& pages() { return pages_; }

 private:
  /// On disk unless `owner` has been charged for it.
  Placed allocate_for(const std::shared_ptr<Store>& owner, int64_t size, int64_t rows);

  std::string address_;
  std::string spill_folder_;
  int64_t capacity_;
  Fd file_;
  std::shared_ptr<Arena> arena_;
  std::shared_ptr<Parking> parking_;
  PageAllocator pages_;
  Budget budget_;
  Budget cache_;
  Budget transit_;
  SpillFile cache_file_;
  int64_t largest_grant_ = 0;
  int64_t spilled_ = 0;
};

}  // namespace headrace
