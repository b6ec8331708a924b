#pragma once

#include <cerrno>
#include <chrono>
#include <cstdint>
#include <optional>
#include <string>
#include <utility>

#include "headrace/error.h"

namespace headrace {

/// Throws an Error that says what failed and gives the system's reason.
[[noreturn]] void throw_system_error(const std::string& what, int code = errno);

/// What the system's `code` means for a path that the user chose. Not for the engine's own files,
/// whose loss must never pass for a missing input.
ErrorKind kind_for_path(int code);

/// Owns a descriptor. In a forked child it is closed and reads as -1.
class Fd {
 public:
  Fd() = default;
  explicit Fd(int fd);
  Fd(Fd&& other) noexcept : fd_(std::exchange(other.fd_, -1)), generation_(other.generation_) {}
  Fd& operator=(Fd&& other) noexcept;
  ~Fd() { reset(); }

  /// Takes the result of a system call that opens a descriptor, and throws if that failed.
  static Fd opened(int fd, const std::string& what);

  /// Opens a path that the user chose. `verb` is for the error.
  static Fd of_path(const std::string& path, int flags, const std::string& verb);

  /// Leaves `fd` to its owner.
  static Fd duplicate_of(int fd);

  [[nodiscard]] int get() const;
  explicit operator bool() const { return get() >= 0; }
  [[nodiscard]] Fd duplicate() const { return duplicate_of(get()); }
  /// Gives up the descriptor as a plain one, which forks keep open and the caller must close.
  [[nodiscard]] int release();
  void reset();

  /// Waits until there is something to read. Returns false on a timeout or a signal.
  [[nodiscard]] bool wait_readable(std::optional<std::chrono::milliseconds> timeout) const;
  /// Whether the other end of a socket has been closed.
  [[nodiscard]] bool hung_up() const;

 private:
  int fd_ = -1;
  uint32_t generation_ = 0;
};

}  // namespace headrace
