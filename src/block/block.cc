#include "block/block.h"

#include <arrow/table.h>
#include <arrow/util/byte_size.h>

#include <string>

#include "headrace/error.h"

namespace headrace {
namespace {

struct KindDetail final : arrow::StatusDetail {
  explicit KindDetail(ErrorKind kind) : kind(kind) {}
  [[nodiscard]] const char* type_id() const override { return "headrace::KindDetail"; }
  [[nodiscard]] std::string ToString() const override { return {}; }

  ErrorKind kind;
};

}  // namespace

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
  std::string message = std::string(context) + (context.empty() ? "" : ": ") + status.message();
  if (const auto* ours = dynamic_cast<const KindDetail*>(status.detail().get())) {
    kind = ours->kind;
  } else if (status.detail()) {
    message += ": " + status.detail()->ToString();  // the system's reason, such as a full disk
  }
  throw Error(kind, message);
}

arrow::Status status_of(ErrorKind kind, const std::string& message) {
  return {arrow::StatusCode::IOError, message, std::make_shared<KindDetail>(kind)};
}

int64_t byte_size(const arrow::Table& table) {
  const arrow::Result<int64_t> exact = arrow::util::ReferencedBufferSize(table);
  return exact.ok() ? *exact : arrow::util::TotalBufferSize(table);
}

}  // namespace headrace
