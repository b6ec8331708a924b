#pragma once

#include <cstdint>
#include <stdexcept>
#include <string>
#include <utility>

#include "headrace/export.h"

namespace headrace {

enum class ErrorKind : uint8_t {
  kEngine,         ///< The engine has stopped, or cannot go on.
  kNotFound,       ///< A path does not exist.
  kIo,             ///< A file or a system call failed.
  kInvalid,        ///< An argument or a file's content is wrong.
  kSchema,         ///< Two parts of a stream disagree about a column's type.
  kUnknownColumn,  ///< A column was asked for that the data does not have.
  kUser,           ///< A user's function raised; `detail()` carries its exception.
  kWorkerDied,     ///< A worker process ended in the middle of a task.
  kDenied,         ///< The storage refused access.
};

/// The base of all that Headrace throws. It crosses processes whole.
class HEADRACE_API Error : public std::runtime_error {
 public:
  Error(ErrorKind kind, const std::string& message, std::string detail = {})
      : std::runtime_error(message), kind_(kind), detail_(std::move(detail)) {}

  [[nodiscard]] ErrorKind kind() const { return kind_; }
  /// Bytes that only the language binding that made them can read.
  [[nodiscard]] const std::string& detail() const { return detail_; }

 private:
  ErrorKind kind_;
  std::string detail_;
};

/// What the C++ API throws for each kind. Your own function's exception keeps its own type.
template <ErrorKind Kind>
class HEADRACE_API ErrorOf : public Error {
 public:
  explicit ErrorOf(const std::string& message) : Error(Kind, message) {}
};

using EngineError = ErrorOf<ErrorKind::kEngine>;
using NotFoundError = ErrorOf<ErrorKind::kNotFound>;
using IoError = ErrorOf<ErrorKind::kIo>;
using InvalidError = ErrorOf<ErrorKind::kInvalid>;
using SchemaError = ErrorOf<ErrorKind::kSchema>;
using UnknownColumnError = ErrorOf<ErrorKind::kUnknownColumn>;
using DeniedError = ErrorOf<ErrorKind::kDenied>;

}  // namespace headrace
