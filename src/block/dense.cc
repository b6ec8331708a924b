#include "block/dense.h"

#include <arrow/array/data.h>
#include <arrow/array/util.h>
#include <arrow/buffer.h>
#include <arrow/type_traits.h>

#include "block/value_types.h"

namespace headrace {
namespace {

const arrow::FixedSizeListType* as_fixed_list(const arrow::DataType& type) {
  if (storage_of(type).id() != arrow::Type::FIXED_SIZE_LIST) return nullptr;
  return static_cast<const arrow::FixedSizeListType*>(&storage_of(type));
}

std::optional<DenseBytes> bytes_of(const arrow::ArrayData& data, int64_t first, int64_t rows) {
  if (data.buffers[0] && data.GetNullCount() > 0) return std::nullopt;
  first += data.offset;
  if (const auto* list = as_fixed_list(*data.type)) {
    return bytes_of(*data.child_data[0], first * list->list_size(), rows * list->list_size());
  }
  const int64_t width = storage_of(*data.type).byte_width();
  if (rows * width == 0) return DenseBytes{};
  return DenseBytes{{data.buffers[1]->data() + (first * width), static_cast<size_t>(rows * width)},
                    data.buffers[1]};
}

std::shared_ptr<arrow::ArrayData> data_of(const DataType& type,
                                          std::shared_ptr<arrow::Buffer> bytes, int64_t rows) {
  if (const auto* list = as_fixed_list(*type)) {
    return arrow::ArrayData::Make(
        type, rows, {nullptr},
        {data_of(list->value_type(), std::move(bytes), rows * list->list_size())}, 0);
  }
  return arrow::ArrayData::Make(type, rows, {nullptr, std::move(bytes)}, 0);
}

}  // namespace

std::optional<int64_t> dense_width(const arrow::DataType& type) {
  if (const auto* list = as_fixed_list(type)) {
    const std::optional<int64_t> element = dense_width(*list->value_type());
    int64_t width = 0;
    if (!element || __builtin_mul_overflow(*element, list->list_size(), &width))
      return std::nullopt;
    return width;
  }
  const arrow::Type::type id = storage_of(type).id();
  if (id == arrow::Type::BOOL || !(arrow::is_primitive(id) || arrow::is_fixed_size_binary(id))) {
    return std::nullopt;
  }
  return storage_of(type).byte_width();
}

std::optional<DenseBytes> dense_bytes(const arrow::ArrayData& column) {
  if (!dense_width(*column.type)) return std::nullopt;
  return bytes_of(column, 0, column.length);
}

Array dense_array(const DataType& type, std::shared_ptr<arrow::Buffer> bytes, int64_t rows) {
  return arrow::MakeArray(data_of(type, std::move(bytes), rows));
}

}  // namespace headrace
