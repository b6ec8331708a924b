#pragma once

#include <atomic>
#include <cstdint>
#include <memory>

#include "memory/range_set.h"

namespace headrace {

/// Lends ranges of the arena, one at a time, as views whose pages are copied when written to.
///
/// The mapping outlasts the views, and only the copied pages are dropped from it. So reading a
/// recycled range again causes no page faults, which would cost as much as a copy.
class PrivateViews : public std::enable_shared_from_this<PrivateViews> {
 public:
  /// Lends nothing if the kernel refuses the mapping.
  PrivateViews(int arena_file, int64_t size);
  PrivateViews(const PrivateViews&) = delete;
  PrivateViews& operator=(const PrivateViews&) = delete;
  ~PrivateViews();

  /// Returns null while the last view lives. The range must start at a page, and lie in the arena.
  [[nodiscard]] std::shared_ptr<uint8_t> lend(Range range);
  /// The size of the pages that were written to in the last view to end.
  [[nodiscard]] int64_t bytes_written() const { return bytes_written_; }

 private:
  void take_back(Range range);

  int64_t size_;
  uint8_t* base_ = nullptr;
  std::atomic<bool> lent_ = false;
  std::atomic<int64_t> bytes_written_ = 0;
};

}  // namespace headrace
