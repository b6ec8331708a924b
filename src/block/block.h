#pragma once

#include <arrow/result.h>
#include <arrow/type_fwd.h>

#include <cstdint>
#include <functional>
#include <memory>
#include <string>
#include <string_view>
#include <utility>

#include "headrace/error.h"

namespace headrace {

using Table = std::shared_ptr<arrow::Table>;
using Schema = std::shared_ptr<arrow::Schema>;
using DataType = std::shared_ptr<arrow::DataType>;
using Field = std::shared_ptr<arrow::Field>;
using Array = std::shared_ptr<arrow::Array>;

/// Rows on their way through one process. The table's buffers keep their memory alive.
struct Block {
  Table table;
  /// False when the same memory may be read again, as that of a cache or of a task's input may.
  bool writable = true;
};

/// Some of a table's rows. Unlike a slice, it costs nothing for each column.
struct Rows {
  Table table;  ///< Null for no rows at all.
  int64_t first = 0;
  int64_t count = 0;

  static Rows all_of(Table table);
  [[nodiscard]] Table slice() const;
};

/// Takes the blocks that a source or an operator makes. It may wait, and throws to stop the maker.
using Emit = std::function<void(Block)>;

/// The seam at which Arrow's statuses become Errors. `context` opens the message.
void check(const arrow::Status& status, std::string_view context = {});

/// The way back, for a stream of Arrow's to return. `check` restores the kind.
arrow::Status status_of(ErrorKind kind, const std::string& message);

template <class T>
T unwrap(arrow::Result<T> result, std::string_view context = {}) {
  check(result.status(), context);
  return std::move(result).ValueUnsafe();
}

/// The bytes that the table's rows take, not counting the rest of any buffer that they slice.
int64_t byte_size(const arrow::Table& table);

}  // namespace headrace
