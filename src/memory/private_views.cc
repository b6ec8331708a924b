#include "memory/private_views.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <vector>

#include "memory/page_allocator.h"
#include "os/fd.h"

namespace headrace {
namespace {

/// How much of a private mapping's range is this process's own copy: all of it, if the kernel will
/// not say.
int64_t bytes_copied(const uint8_t* first, int64_t bytes) {
  constexpr uint64_t kPresent = uint64_t{1} << 63;
  constexpr uint64_t kSwapped = uint64_t{1} << 62;
  constexpr uint64_t kOfFile = uint64_t{1} << 61;
  const int64_t page = ::sysconf(_SC_PAGESIZE);
  const int64_t start = reinterpret_cast<intptr_t>(first) / page;
  const int64_t end = (reinterpret_cast<intptr_t>(first) + bytes + page - 1) / page;
  std::vector<uint64_t> entries(end - start);
  const auto size = static_cast<ssize_t>(entries.size() * sizeof(uint64_t));
  // Opened each time, since a forked child must not read its parent's.
  const Fd map(::open("/proc/self/pagemap", O_RDONLY | O_CLOEXEC));
  if (!map || ::pread(map.get(), entries.data(), size, start * 8) != size) return bytes;
  const auto copied = std::ranges::count_if(entries, [](uint64_t entry) {
    return (entry & (kPresent | kSwapped)) != 0 && (entry & kOfFile) == 0;
  });
  // A kernel that reports nothing at all may be one that only pretends to have this file.
  if (std::ranges::all_of(entries, [](uint64_t entry) { return entry == 0; })) return bytes;
  return copied * page;
}

}  // namespace

PrivateViews::PrivateViews(int arena_file, int64_t size) : size_(size) {
  if (::sysconf(_SC_PAGESIZE) != kPageBytes) return;  // neighbouring blocks would share a page
  void* base =
      ::mmap(nullptr, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_NORESERVE, arena_file, 0);
  if (base == MAP_FAILED) return;
  ::madvise(base, size, MADV_DONTDUMP);
  base_ = static_cast<uint8_t*>(base);
}

PrivateViews::~PrivateViews() {
  if (base_ != nullptr) ::munmap(base_, size_);
}

std::shared_ptr<uint8_t> PrivateViews::lend(Range range) {
  if (base_ == nullptr || lent_.exchange(true)) return nullptr;
  return {base_ + range.offset,
          [self = shared_from_this(), range](uint8_t* /*view*/) { self->take_back(range); }};
}

void PrivateViews::take_back(Range range) {
  bytes_written_ = bytes_copied(base_ + range.offset, range.size);
  // If the copies cannot be dropped, as when they are locked in memory, nothing is lent again.
  lent_ = bytes_written_ > 0 && ::madvise(base_ + range.offset, range.size, MADV_DONTNEED) != 0;
}

}  // namespace headrace
