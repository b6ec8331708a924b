#include "memory/page_allocator.h"

#include <algorithm>
#include <string>

#include "headrace/error.h"

namespace headrace {

std::optional<Range> PageAllocator::allocate(int64_t size) {
  std::optional<int64_t> offset = warm_.best_fit(size);
  if (!offset) offset = free_.best_fit(size);
  if (!offset || !claim({*offset, size})) return std::nullopt;
  return Range{*offset, size};
}

bool PageAllocator::claim(Range range) {
  if (!free_.contains(range)) return false;
  free_.erase(range);
  warm_.erase(range);
  in_use_ += range.size;
  return true;
}

void PageAllocator::release(Range range) {
  if (range.size == 0) return;
  free_.insert(range);
  warm_.insert(range);
  in_use_ -= range.size;
}

std::vector<Range> PageAllocator::cool(int64_t bytes) {
  std::vector<Range> cooled;
  while (warm_.bytes() > bytes) {
    const Range last = warm_.last();
    const int64_t size = std::min(last.size, whole_pages(warm_.bytes() - bytes));
    cooled.push_back({last.end() - size, size});
    warm_.erase(cooled.back());
  }
  return cooled;
}

std::shared_ptr<Extent> Extent::allocate(PageAllocator& allocator, int64_t bytes) {
  const std::optional<Range> range = allocator.allocate(whole_pages(std::max<int64_t>(bytes, 1)));
  if (!range) {
    throw Error(ErrorKind::kEngine, "no room in shared memory for a block of " +
                                        std::to_string(bytes) + " bytes, with " +
                                        std::to_string(allocator.in_use()) + " in use");
  }
  return std::make_shared<Extent>(allocator, *range);
}

Extent::~Extent() {
  if (allocator_.on_extent_end) allocator_.on_extent_end(range_.offset);
  allocator_.release(range_);
}

void Extent::shrink(int64_t bytes) {
  const int64_t size = std::min(whole_pages(bytes), range_.size);
  allocator_.release({range_.offset + size, range_.size - size});
  range_.size = size;
}

}  // namespace headrace
