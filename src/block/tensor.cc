#include "block/tensor.h"

#include <arrow/array/array_nested.h>
#include <arrow/array/util.h>
#include <arrow/buffer_builder.h>
#include <arrow/extension/fixed_shape_tensor.h>
#include <arrow/util/bitmap_ops.h>
#include <arrow/util/key_value_metadata.h>

#include <algorithm>
#include <limits>

#include "headrace/error.h"
#include "memory/recycling_pool.h"

namespace headrace {
namespace {

using arrow::extension::FixedShapeTensorType;

constexpr const char* kMark = "headrace.tensor";

template <class T, class Value>
std::shared_ptr<arrow::Buffer> tabulate(int64_t count, Value value) {
  arrow::TypedBufferBuilder<T> builder(recycling_pool());
  check(builder.Reserve(count));
  for (int64_t i = 0; i < count; ++i) builder.UnsafeAppend(static_cast<T>(value(i)));
  return unwrap(builder.Finish());
}

}  // namespace

std::optional<std::vector<int64_t>> tensor_shape(const arrow::DataType& type) {
  if (type.id() != arrow::Type::EXTENSION) return std::nullopt;
  const auto* tensor = dynamic_cast<const FixedShapeTensorType*>(&type);
  if (tensor == nullptr || !std::ranges::is_sorted(tensor->permutation())) return std::nullopt;
  return tensor->shape();
}

bool has_named_dimensions(const arrow::DataType& type) {
  return tensor_shape(type) && !static_cast<const FixedShapeTensorType&>(type).dim_names().empty();
}

bool is_ragged(const arrow::Field& field) {
  const arrow::DataType& type = *field.type();
  return field.metadata() && field.metadata()->Contains(kMark) &&
         type.id() == arrow::Type::STRUCT && type.num_fields() == 2 &&
         type.field(0)->type()->id() == arrow::Type::LARGE_LIST;
}

DataType tensor_element(const arrow::Field& field) {
  if (is_ragged(field)) return field.type()->field(0)->type()->field(0)->type();
  if (!tensor_shape(*field.type())) return nullptr;
  return static_cast<const FixedShapeTensorType&>(*field.type()).value_type();
}

DataType fixed_tensor_type(const DataType& element, const std::vector<int64_t>& shape) {
  int64_t size = 1;
  for (const int64_t extent : shape) {
    if (extent < 0 || __builtin_mul_overflow(size, extent, &size) ||
        size > std::numeric_limits<int32_t>::max()) {
      throw Error(ErrorKind::kInvalid, "a row's tensor must have from 0 to 2**31 - 1 elements");
    }
  }
  return unwrap(FixedShapeTensorType::Make(element, shape));
}

Array fixed_tensor_array(const DataType& type, const Array& values, int64_t rows) {
  return arrow::MakeArray(arrow::ArrayData::Make(type, rows, {nullptr}, {values->data()}, 0));
}

Field ragged_field(const std::string& name, const DataType& element) {
  const DataType type = arrow::struct_({arrow::field("data", arrow::large_list(element)),
                                        arrow::field("shape", arrow::list(arrow::int64()))});
  return arrow::field(name, type, true, arrow::key_value_metadata({kMark}, {"ragged"}));
}

Array to_ragged(const arrow::Array& fixed) {
  const auto& tensor = static_cast<const FixedShapeTensorType&>(*fixed.type());
  const auto& lists = static_cast<const arrow::FixedSizeListArray&>(
      *static_cast<const arrow::ExtensionArray&>(fixed).storage());
  const DataType type = ragged_field("", tensor.value_type())->type();
  const int64_t rows = lists.length();
  const int64_t size = lists.value_length();
  const auto rank = static_cast<int64_t>(tensor.shape().size());

  const auto data = arrow::ArrayData::Make(
      type->field(0)->type(), rows,
      {nullptr, tabulate<int64_t>(rows + 1, [&](int64_t i) { return i * size; })},
      {lists.values()->data()->Slice(lists.offset() * size, rows * size)}, 0);
  const auto extents = arrow::ArrayData::Make(
      arrow::int64(), rows * rank,
      {nullptr,
       tabulate<int64_t>(rows * rank, [&](int64_t i) { return tensor.shape()[i % rank]; })},
      0);
  const auto shapes = arrow::ArrayData::Make(
      type->field(1)->type(), rows,
      {nullptr, tabulate<int32_t>(rows + 1, [&](int64_t i) { return i * rank; })}, {extents}, 0);
  std::shared_ptr<arrow::Buffer> valid;
  if (lists.null_count() > 0) {
    valid = unwrap(arrow::internal::CopyBitmap(recycling_pool(), lists.null_bitmap_data(),
                                               lists.offset(), rows));
  }
  return arrow::MakeArray(
      arrow::ArrayData::Make(type, rows, {valid}, {data, shapes}, lists.null_count()));
}

}  // namespace headrace
