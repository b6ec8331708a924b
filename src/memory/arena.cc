#include "memory/arena.h"

#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <map>

#include "headrace/error.h"
#include "memory/page_allocator.h"
#include "memory/private_views.h"
#include "os/fork.h"

namespace headrace {
namespace {

constexpr int kPopulateWrite = 23;  // MADV_POPULATE_WRITE; kernels before 5.14 refuse it harmlessly

struct Mappings {
  std::mutex& mutex = new_fork_safe_mutex();  // guards by_name
  std::map<std::string, std::weak_ptr<Arena>> by_name;
};

Mappings& mappings() {
  static auto& instance = *new Mappings;
  return instance;
}

}  // namespace

Fd create_arena_file(int64_t capacity) {
  Fd file = Fd::opened(::memfd_create("headrace-arena", MFD_CLOEXEC), "create shared memory");
  if (::ftruncate(file.get(), capacity) != 0) throw_system_error("size shared memory");
  return file;
}

std::shared_ptr<Arena> Arena::map(const std::string& name, const Fd& file) {
  const std::scoped_lock lock(mappings().mutex);
  auto& mapped = mappings().by_name;
  std::erase_if(mapped, [](const auto& entry) { return entry.second.expired(); });
  std::shared_ptr<Arena> arena = mapped[name].lock();
  if (!arena) mapped[name] = arena = std::make_shared<Arena>(file);
  return arena;
}

void Arena::make_inherited_private() {
  const std::scoped_lock lock(mappings().mutex);
  for (const auto& [name, mapped] : std::exchange(mappings().by_name, {})) {
    if (const auto arena = mapped.lock()) arena->map_at(arena->base_, MAP_PRIVATE | MAP_FIXED);
  }
}

Arena::Arena(const Fd& file)
    : file_(file.duplicate().release()), size_(::lseek(file_, 0, SEEK_END)) {
  try {
    map_at(nullptr, MAP_SHARED);
  } catch (const Error&) {
    ::close(file_);
    throw;
  }
}

void Arena::map_at(void* address, int flags) {
  void* base = ::mmap(address, size_, PROT_READ | PROT_WRITE, flags | MAP_NORESERVE, file_, 0);
  if (base == MAP_FAILED) throw_system_error("map shared memory (is `ulimit -v` set?)");
  ::madvise(base, size_, MADV_DONTDUMP);
  base_ = static_cast<uint8_t*>(base);
}

Arena::~Arena() {
  ::munmap(base_, size_);
  ::close(file_);
}

std::span<uint8_t> Arena::at(Range range) const {
  if (range.offset < 0 || range.size < 0 || range.size > size_ - range.offset) {
    throw Error(ErrorKind::kEngine, "a block lies outside shared memory");
  }
  return {base_ + range.offset, static_cast<size_t>(range.size)};
}

std::span<uint8_t> Arena::for_writing(Range range) {
  const std::span<uint8_t> bytes = at(range);
  const int64_t first = std::max(range.offset, written_up_to_.load(std::memory_order_relaxed));
  if (const int64_t end = whole_pages(range.end()); first < end) {
    ::madvise(base_ + first, end - first, kPopulateWrite);
    written_up_to_.store(end, std::memory_order_relaxed);
  }
  return bytes;
}

std::shared_ptr<PrivateViews> Arena::private_views() const {
  return std::make_shared<PrivateViews>(file_, size_);
}

}  // namespace headrace
