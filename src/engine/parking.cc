#include "engine/parking.h"

#include <arrow/array/array_base.h>
#include <arrow/buffer.h>
#include <arrow/chunked_array.h>
#include <arrow/table.h>

#include "memory/page_allocator.h"
#include "memory/recycling_pool.h"
#include "os/fork.h"

namespace headrace {
namespace {

/// ThreadSanitizer does not see the counts that Arrow keeps of its objects, and so takes each one
/// that changes threads for a race.
#ifdef __SANITIZE_THREAD__
constexpr bool kMayPark = false;
#else
constexpr bool kMayPark = true;
#endif

struct Directory {
  std::mutex& mutex = new_fork_safe_mutex();  // guards `by_address`
  std::map<std::string, std::weak_ptr<Parking>> by_address;
};

Directory& directory() {
  static auto& instance = *new Directory;
  return instance;
}

/// Takes the array's buffers out of `room`. Returns false if one is part of some larger memory.
bool subtract_buffers(const arrow::ArrayData& array, int64_t& room) {
  for (const auto& buffer : array.buffers) {
    if (!buffer) continue;
    if (buffer->parent()) return false;
    room -= buffer->capacity();
  }
  for (const auto& child : array.child_data) {
    if (!subtract_buffers(*child, room)) return false;
  }
  return !array.dictionary || subtract_buffers(*array.dictionary, room);
}

}  // namespace

std::shared_ptr<Parking> Parking::open(const std::string& address) {
  auto parking = std::make_shared<Parking>();
  const std::scoped_lock lock(directory().mutex);
  std::erase_if(directory().by_address, [](const auto& entry) { return entry.second.expired(); });
  directory().by_address[address] = parking;
  return parking;
}

std::shared_ptr<Parking> Parking::of(const std::string& address) {
  const std::scoped_lock lock(directory().mutex);
  const auto found = directory().by_address.find(address);
  return found == directory().by_address.end() ? nullptr : found->second.lock();
}

bool Parking::park(int64_t offset, const Table& table, int64_t charged) {
  if (!kMayPark) return false;
  int64_t room = whole_pages(charged);
  for (const auto& column : table->columns()) {
    for (const auto& chunk : column->chunks()) {
      if (!subtract_buffers(*chunk->data(), room) || room < 0) return false;
    }
  }
  put(offset, table);
  return true;
}

bool Parking::park_copy(int64_t offset, const EncodedBlock& block, const Fills& fills) {
  if (!kMayPark) return false;
  const std::shared_ptr<arrow::Buffer> copy =
      unwrap(arrow::AllocateBuffer(block.size(), recycling_pool()));
  const std::span<uint8_t> bytes = copy->mutable_span_as<uint8_t>();
  block.copy_to(bytes, fills);
  put(offset, decode_block(bytes, copy));
  return true;
}

void Parking::put(int64_t offset, Table table) {
  const std::scoped_lock lock(mutex_);
  blocks_[offset] = std::move(table);
}

Table Parking::find(int64_t offset) const {
  const std::scoped_lock lock(mutex_);
  const auto found = blocks_.find(offset);
  return found == blocks_.end() ? nullptr : found->second;
}

void Parking::release(int64_t offset) {
  decltype(blocks_)::node_type freed;  // after the lock
  const std::scoped_lock lock(mutex_);
  freed = blocks_.extract(offset);
}

}  // namespace headrace
