#pragma once

#include <atomic>
#include <cstdint>
#include <memory>
#include <span>
#include <string>

#include "memory/range_set.h"
#include "os/fd.h"

namespace headrace {

class PrivateViews;

/// Creates the sparse memory file through which a job's blocks cross processes.
Fd create_arena_file(int64_t capacity);

/// This process's mapping of an arena. Thread-safe. It says nothing of who may touch which bytes.
class Arena {
 public:
  /// Returns the mapping that this process already has under `name`, or maps `file`.
  static std::shared_ptr<Arena> map(const std::string& name, const Fd& file);

  /// Call in a forked child: what it writes to inherited batches then stays its own, and `map`
  /// maps each arena anew.
  static void make_inherited_private();

  explicit Arena(const Fd& file);
  Arena(const Arena&) = delete;
  Arena& operator=(const Arena&) = delete;
  ~Arena();

  /// Throws Error for a range outside the arena.
  [[nodiscard]] std::span<uint8_t> at(Range range) const;
  /// Like `at`, for a range about to be overwritten: maps its new pages in one call instead of one
  /// fault each.
  [[nodiscard]] std::span<uint8_t> for_writing(Range range);
  /// Maps the arena a second time.
  [[nodiscard]] std::shared_ptr<PrivateViews> private_views() const;

 private:
  void map_at(void* address, int flags);

  int file_;  // a plain descriptor, which a forked child still has
  uint8_t* base_ = nullptr;
  int64_t size_ = 0;
  std::atomic<int64_t> written_up_to_{0};
};

}  // namespace headrace
