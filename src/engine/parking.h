#pragma once

#include <cstdint>
#include <map>
#include <memory>
#include <mutex>
#include <string>

#include "block/block.h"
#include "block/ipc.h"

namespace headrace {

/// Spares the copy into the arena, for an engine whose workers and consumers are all in its own
/// process. A parked block keeps the memory that it was made in. It still has a range of the arena,
/// which names it and is charged for it, but whose pages are never touched. Thread-safe.
class Parking {
 public:
  /// For the engine at `address`.
  static std::shared_ptr<Parking> open(const std::string& address);
  /// Null unless that engine is in this process, and has opened one.
  static std::shared_ptr<Parking> of(const std::string& address);

  /// Takes a table that nothing else will use, unless it keeps more memory alive than the `charged`
  /// bytes. Returns whether it has.
  bool park(int64_t offset, const Table& table, int64_t charged);
  /// Parks a copy, in the process's own pool: its pages are large, and a reader may have just freed
  /// them, where the arena's would each be touched for the first time. Returns whether it has.
  bool park_copy(int64_t offset, const EncodedBlock& block, const Fills& fills);
  /// Null if the block at the offset is in the arena itself.
  [[nodiscard]] Table find(int64_t offset) const;
  /// Call when the range at the offset is free.
  void release(int64_t offset);

 private:
  void put(int64_t offset, Table table);

  mutable std::mutex mutex_;  // guards blocks_
  std::map<int64_t, Table> blocks_;
};

}  // namespace headrace
