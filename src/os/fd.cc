#include "os/fd.h"

#include <fcntl.h>
#include <poll.h>

#include <system_error>

#include "os/fork.h"

namespace headrace {
namespace {

std::string cannot(const std::string& what, int code) {
  std::string message = "cannot " + what + ": " + std::generic_category().message(code);
  if (code == EMFILE) message += ". Raise the limit with `ulimit -n`";
  return message;
}

}  // namespace

void throw_system_error(const std::string& what, int code) {
  throw Error(ErrorKind::kIo, cannot(what, code));
}

ErrorKind kind_for_path(int code) {
  if (code == ENOENT) return ErrorKind::kNotFound;
  return code == EACCES || code == EPERM ? ErrorKind::kDenied : ErrorKind::kIo;
}

Fd::Fd(int fd) : fd_(fd), generation_(fork_generation()) {
  if (fd_ >= 0) track_descriptor(fd_);
}

Fd& Fd::operator=(Fd&& other) noexcept {
  if (this != &other) {
    reset();
    fd_ = std::exchange(other.fd_, -1);
    generation_ = other.generation_;
  }
  return *this;
}

Fd Fd::opened(int fd, const std::string& what) {
  if (fd < 0) throw_system_error(what);
  return Fd(fd);
}

Fd Fd::of_path(const std::string& path, int flags, const std::string& verb) {
  const int fd = ::open(path.c_str(), flags | O_CLOEXEC, 0666);
  if (fd >= 0) return Fd(fd);
  const int code = errno;
  throw Error(kind_for_path(code), cannot(verb + " " + path, code));
}

int Fd::get() const { return generation_ == fork_generation() ? fd_ : -1; }

Fd Fd::duplicate_of(int fd) {
  return opened(::fcntl(fd, F_DUPFD_CLOEXEC, 3), "duplicate a descriptor");
}

int Fd::release() {
  const int plain = ::fcntl(get(), F_DUPFD_CLOEXEC, 3);
  if (plain < 0) throw_system_error("duplicate a descriptor");
  reset();
  return plain;
}

void Fd::reset() {
  if (get() >= 0) close_tracked(fd_);
  fd_ = -1;
}

bool Fd::wait_readable(std::optional<std::chrono::milliseconds> timeout) const {
  pollfd request{.fd = get(), .events = POLLIN, .revents = 0};
  if (request.fd < 0) return true;  // the read will report it
  return ::poll(&request, 1, timeout ? static_cast<int>(timeout->count()) : -1) > 0;
}

bool Fd::hung_up() const {
  pollfd request{.fd = get(), .events = POLLRDHUP, .revents = 0};
  return request.fd < 0 || ::poll(&request, 1, 0) > 0;
}

}  // namespace headrace
