#include "block/block.h"

#include <arrow/table.h>
#include <arrow/util/byte_size.h>

#include <string>

#include "headrace/error.h"

namespace headrace {

Rows Rows::all_of(Table table) {
  const int64_t count = table ? table->num_rows() : 0;
  return {std::move(table), 0, count};
}

Table Rows::slice() const {
  return !table || count == table->num_rows() ? table : table->Slice(first, count);
}

void check(const arrow::Status& status, std::string_view context) {
  if (status.ok()) return;
  ErrorKind kind = ErrorKind::kInvalid;
  if (status.IsIOError()) kind = ErrorKind::kIo;
  if (status.IsOutOfMemory()) kind = ErrorKind::kEngine;
  // The system's reason, such as a full disk, is only in the detail.
  const std::string reason = status.detail() ? ": " + status.detail()->ToString() : "";
  throw Error(kind,
              std::string(context) + (context.empty() ? "" : ": ") + status.message() + reason);
}

int64_t byte_size(const arrow::Table& table) {
  const arrow::Result<int64_t> exact = arrow::util::ReferencedBufferSize(table);
  return exact.ok() ? *exact : arrow::util::TotalBufferSize(table);
}

}  // namespace headrace
