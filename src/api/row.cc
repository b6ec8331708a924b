#include "headrace/row.h"

#include <arrow/array/array_primitive.h>

#include "api/access.h"
#include "api/columns.h"

namespace headrace::data {
namespace {

constexpr const char* kAskFirst = "ask is_null() first";

}  // namespace

const Row::Column& Row::find(std::string_view name) const {
  const auto found = std::ranges::find(found_, name, &Column::name);
  if (found != found_.end()) return *found;
  std::shared_ptr<arrow::Array> array = batch_.column(name);
  const arrow::Type::type stored = detail::stored_as(*array->type());
  return found_.emplace_back(Column{std::string(name), std::move(array), stored});
}

bool Row::is_null(std::string_view name) const { return find(name).array->IsNull(index_); }

const arrow::ArrayData& Row::value(std::string_view name, arrow::Type::type type) const {
  const Column& column = find(name);
  if (column.array->IsNull(index_)) throw detail::has_nulls(name, kAskFirst);
  if (column.stored_as != type) {
    throw detail::wrong_type(name, *column.array->type(), arrow::internal::ToTypeName(type));
  }
  return *column.array->data();
}

std::string_view Row::text(std::string_view name) const {
  const arrow::Array& array = *find(name).array;
  if (array.IsNull(index_)) throw detail::has_nulls(name, kAskFirst);
  return detail::text_at(array, index_, name);
}

bool Row::truth(std::string_view name) const {
  const arrow::ArrayData& bits = value(name, arrow::Type::BOOL);
  return arrow::bit_util::GetBit(bits.buffers[1]->data(), bits.offset + index_);
}

Batch detail::Access::rows_where(const Batch& batch,
                                 const std::function<bool(const Row&)>& predicate) {
  std::vector<int64_t> kept;
  for (Row row(batch); row.index_ < batch.num_rows(); ++row.index_) {
    if (predicate(row)) kept.push_back(row.index_);
  }
  return std::ssize(kept) == batch.num_rows() ? batch : batch.take(kept);
}

}  // namespace headrace::data
