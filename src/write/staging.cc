#include "write/staging.h"

#include <fcntl.h>
#include <sys/file.h>
#include <sys/utsname.h>
#include <unistd.h>

#include <filesystem>

#include "os/file.h"

namespace headrace {
namespace {

constexpr const char* kLockName = "/lock";

/// It names the machine, because on some shared file systems a lock is seen only there.
std::string lock_text() {
  utsname machine{};
  ::uname(&machine);
  return std::string("version 1\nhost ") + machine.nodename + "\n";
}

bool is_abandoned(const std::string& staging) {
  const int fd = ::open((staging + kLockName).c_str(), O_RDWR | O_CLOEXEC | O_NOFOLLOW);
  if (fd < 0) return false;
  const Fd file(fd);
  if (::flock(fd, LOCK_EX | LOCK_NB) != 0) return false;
  const std::string expected = lock_text();
  std::string text(expected.size(), '\0');
  return ::pread(fd, text.data(), text.size(), 0) == std::ssize(text) && text == expected;
}

}  // namespace

StagingLock::StagingLock(const std::string& staging) {
  const std::string path = staging + kLockName;
  file_ = Fd::of_path(path, O_RDWR | O_CREAT, "create");
  // The text comes second, so that nobody takes a folder that is not yet locked.
  if (::flock(file_.get(), LOCK_EX) == 0) write_at(file_, lock_text(), 0, path);
}

void StagingLock::keep_after_death() {
  if (::ftruncate(file_.get(), 0) != 0) throw_system_error("empty the lock of a write");
}

void remove_abandoned_staging(const std::string& folder) {
  namespace fs = std::filesystem;
  std::error_code error;
  for (fs::directory_iterator entry(folder, error), end; !error && entry != end;
       entry.increment(error)) {
    if (entry->path().filename().string().starts_with(kStagingPrefix) &&
        is_abandoned(entry->path())) {
      std::error_code ignored;
      fs::remove_all(entry->path(), ignored);
    }
  }
}

}  // namespace headrace
