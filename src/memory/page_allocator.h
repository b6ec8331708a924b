#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <vector>

#include "memory/range_set.h"

namespace headrace {

inline constexpr int64_t kPageBytes = 4096;

constexpr int64_t whole_pages(int64_t bytes) {
  return (bytes + kPageBytes - 1) / kPageBytes * kPageBytes;
}

/// Hands out runs of pages from a sparse region that it never touches. Not thread-safe.
///
/// A first touch costs ten times a copy, so it prefers "warm" pages: free ones that were used
/// before and have not been given back to the kernel. Sizes are multiples of `kPageBytes`.
class PageAllocator {
 public:
  explicit PageAllocator(int64_t capacity) { free_.insert({0, capacity}); }

  [[nodiscard]] std::optional<Range> allocate(int64_t size);
  /// Allocates exactly `range`, if it is free.
  [[nodiscard]] bool claim(Range range);
  /// `range` may be any part of an allocation.
  void release(Range range);
  /// Keeps at most `bytes` warm. Returns the rest, for the caller to give back to the kernel.
  [[nodiscard]] std::vector<Range> cool(int64_t bytes);

  /// If set, it is told the offset of each Extent that ends.
  std::function<void(int64_t)> on_extent_end;

  [[nodiscard]] int64_t in_use() const { return in_use_; }
  [[nodiscard]] int64_t warm() const { return warm_.bytes(); }

 private:
  RangeSet free_;
  RangeSet warm_;  // a subset of free_
  int64_t in_use_ = 0;
};

/// Pages of the arena, released on destruction. Shared by all that may still touch them.
class Extent {
 public:
  /// Throws Error when the allocator has no such run.
  static std::shared_ptr<Extent> allocate(PageAllocator& allocator, int64_t bytes);

  Extent(PageAllocator& allocator, Range range) : allocator_(allocator), range_(range) {}
  Extent(const Extent&) = delete;
  Extent& operator=(const Extent&) = delete;
  ~Extent();

  [[nodiscard]] Range range() const { return range_; }
  /// Releases the pages after the first `bytes`.
  void shrink(int64_t bytes);

 private:
  PageAllocator& allocator_;
  Range range_;
};

}  // namespace headrace
