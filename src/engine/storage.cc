#include "engine/storage.h"

#include "os/file.h"
#include "os/machine.h"
#include "os/socket.h"

namespace headrace {

std::shared_ptr<Store> slice_of(const std::shared_ptr<const Store>& whole, int64_t first,
                                int64_t rows) {
  return std::make_shared<Store>(
      Store{.blocks = rows_of(whole->blocks, first, rows), .whole = whole});
}

Storage::Storage(int64_t budget, std::string spill_folder)
    : address_("headrace-" + random_name()),
      spill_folder_(std::move(spill_folder)),
      // Only addresses: users may keep batches until the machine is full, with gaps between them.
      capacity_(whole_pages(4 * usable_memory())),
      file_(create_arena_file(capacity_)),
      arena_(Arena::map(address_, file_)),
      pages_(capacity_),
      budget_(budget),
      cache_(budget / 2),
      transit_(budget / 2),
      cache_file_(spill_folder_) {}

void Storage::open_parking() {
  parking_ = Parking::open(address_);
  pages_.on_extent_end = [this](int64_t offset) { parking_->release(offset); };
}

Placed Storage::allocate(int64_t size, int64_t rows, bool on_disk) {
  if (!on_disk) return {Extent::allocate(pages_, size), nullptr, size, 0, rows};
  Placed placed{nullptr, cache_file_.allocate(size), size, 0, rows};
  note_spill(size);
  return placed;
}

bool Storage::keep(Store& store, const Placed& block) {
  if (block.extent) {
    std::optional<Lease> share = cache_.try_reserve(block.extent->range().size);
    if (!share) return false;
    // The block is on the budget already, until its stream moves on.
    store.charges.push_back(budget_.overdraw(share->amount()));
    store.charges.push_back(std::move(*share));
  }
  store.blocks.push_back(block);
  return true;
}

bool Storage::charge(Store& store, int64_t size) {
  const int64_t bytes = whole_pages(size);
  if (!cache_.fits(bytes) || !budget_.fits(bytes)) return false;
  store.charges.push_back(budget_.overdraw(bytes));
  store.charges.push_back(cache_.overdraw(bytes));
  return true;
}

bool Storage::carry(Store& owner, int64_t size) {
  const int64_t bytes = whole_pages(size);
  if (!transit_.fits(bytes) ||
      transit_.in_use() + cache_.in_use() + bytes > budget_.limit() / 4 * 3)
    return false;
  owner.charges.push_back(budget_.overdraw(bytes));
  owner.charges.push_back(transit_.overdraw(bytes));
  return true;
}

Placed Storage::shelve(int64_t size, int64_t rows) {
  const auto owner = std::make_shared<Store>();
  charge(*owner, size);
  return allocate_for(owner, size, rows);
}

Placed Storage::receive(int64_t size, int64_t rows) {
  const auto owner = std::make_shared<Store>();
  if (budget_.fits(whole_pages(size))) carry(*owner, size);
  return allocate_for(owner, size, rows);
}

Placed Storage::allocate_for(const std::shared_ptr<Store>& owner, int64_t size, int64_t rows) {
  Placed placed = allocate(size, rows, /*on_disk=*/owner->charges.empty());
  if (!placed.extent) return placed;
  owner->blocks.push_back(placed);
  placed.extent = {owner, placed.extent.get()};
  return placed;
}

void Storage::recharge(std::vector<Lease>& charges, int64_t bytes) {
  charges.clear();
  bytes = std::min({bytes, cache_.limit() - cache_.in_use(), budget_.limit() - budget_.in_use()});
  if (bytes <= 0) return;
  charges.push_back(budget_.overdraw(bytes));
  charges.push_back(cache_.overdraw(bytes));
}

void Storage::trim(bool idle) {
  if (idle) largest_grant_ = 0;
  // One block more than the budget, or blocks that exceed it would never find warm pages.
  const int64_t spare = std::max<int64_t>(budget_.limit() - budget_.in_use(), 0) + largest_grant_;
  for (const Range range : pages_.cool(idle ? 0 : spare))
    punch_hole(file_, range.offset, range.size);
}

MemoryStats Storage::stats() const {
  return {.budget = budget_.limit(),
          .in_use = budget_.in_use(),
          .peak = budget_.peak(),
          .cached = cache_.in_use(),
          .arena_in_use = pages_.in_use(),
          .arena_resident = pages_.in_use() + pages_.warm(),
          .spilled = spilled_};
}

}  // namespace headrace
