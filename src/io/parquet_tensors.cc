#include "io/parquet_tensors.h"

#include <arrow/array/array_binary.h>
#include <arrow/array/util.h>
#include <arrow/buffer_builder.h>
#include <arrow/extension_type.h>
#include <arrow/table.h>
#include <arrow/type_traits.h>
#include <arrow/util/base64.h>
#include <arrow/util/key_value_metadata.h>

#include <algorithm>
#include <charconv>

#include "block/cast.h"
#include "block/tensor.h"
#include "headrace/error.h"
#include "memory/recycling_pool.h"

namespace headrace {
namespace {

constexpr const char* kStoredSchema = "ARROW:schema";
constexpr const char* kTypeName = "ARROW:extension:name";
constexpr const char* kTypeDetails = "ARROW:extension:metadata";
/// Of one length, so that no offset in the schema changes.
constexpr std::string_view kRayPrefix = "ray.data.arrow_";
constexpr std::string_view kDisarmedPrefix = "RAY.data.arrow_";

using Shape = std::optional<std::vector<int64_t>>;

Shape shape_in_json(std::string_view text) {
  if (!text.starts_with('[') || !text.ends_with(']')) return std::nullopt;
  std::vector<int64_t> shape;
  for (size_t at = 1; (at = text.find_first_not_of(", ", at)) < text.size() - 1;) {
    const auto [end, error] =
        std::from_chars(text.data() + at, text.data() + text.size(), shape.emplace_back());
    if (error != std::errc()) return std::nullopt;
    at = end - text.data();
  }
  return shape;
}

/// Knows only the opcodes that make a tuple or a list of integers.
Shape shape_in_pickle(std::string_view bytes) {
  constexpr std::string_view kWithoutOperand = "()t]ae\x85\x86\x87\x94";
  std::vector<int64_t> shape;
  while (bytes.size() > 1) {
    const char opcode = bytes.front();
    const size_t width = opcode == 'K' ? 1 : opcode == 'M' ? 2 : opcode == 'J' ? 4 : 0;
    const size_t unused = opcode == '\x95' ? 8 : opcode == '\x80' || opcode == 'q' ? 1 : 0;
    const size_t size = 1 + width + unused;
    if (size > bytes.size()) return std::nullopt;
    if (size == 1 && kWithoutOperand.find(opcode) == std::string_view::npos) return std::nullopt;
    if (width > 0) shape.push_back(0);
    for (size_t i = width; i > 0; --i) {
      shape.back() = (shape.back() * 256) + static_cast<uint8_t>(bytes[i]);
    }
    bytes.remove_prefix(size);
  }
  return bytes == "." ? Shape(shape) : std::nullopt;
}

/// What follows the prefix in the name of the field's type, or "" if it is not one of Ray's.
std::string ray_kind(const arrow::Field& field) {
  const std::string name = field.metadata() ? field.metadata()->Get(kTypeName).ValueOr("") : "";
  return name.starts_with(kDisarmedPrefix) ? name.substr(kDisarmedPrefix.size()) : "";
}

Error bad_tensor(const std::string& column, const std::string& reason) {
  return {ErrorKind::kInvalid, "column \"" + column + "\" does not hold tensors: " + reason};
}

DataType list_element(const arrow::Field& column, const DataType& list) {
  if (!arrow::is_list(list->id())) throw bad_tensor(column.name(), "it is " + list->ToString());
  return list->field(0)->type();
}

Array as_tensors(const Array& stored, const arrow::Field& field) {
  if (stored->type()->Equals(field.type())) return stored;
  const auto* fixed = dynamic_cast<const arrow::ExtensionType*>(field.type().get());
  const auto cast = checked_cast(*stored, fixed != nullptr ? fixed->storage_type() : field.type());
  if (!cast.ok()) throw bad_tensor(field.name(), cast.status().message());
  return fixed != nullptr ? arrow::ExtensionType::WrapArray(field.type(), *cast) : *cast;
}

Array tensors_of_bytes(const Array& stored, const arrow::Field& field) {
  const DataType element = tensor_element(field);
  const DataType packed = element->id() == arrow::Type::BOOL ? arrow::uint8() : element;
  int64_t items = 1;
  for (const int64_t extent : tensor_shape(*field.type()).value_or(std::vector<int64_t>{})) {
    items *= extent;
  }
  const int64_t size = items * packed->byte_width();
  const auto cast = checked_cast(*stored, arrow::large_binary());
  if (!cast.ok()) throw bad_tensor(field.name(), "it is " + stored->type()->ToString());
  arrow::BufferBuilder bytes(recycling_pool());
  for (const auto value : static_cast<const arrow::LargeBinaryArray&>(**cast)) {
    if (!value || std::ssize(*value) != size) {
      throw bad_tensor(field.name(), "tensor_column_schema needs " + std::to_string(size) +
                                         " bytes in each row, and one has " +
                                         (value ? std::to_string(value->size()) : "none"));
    }
    check(bytes.Append(*value));
  }
  const Array values = arrow::MakeArray(arrow::ArrayData::Make(
      packed, stored->length() * items, {nullptr, unwrap(bytes.Finish())}, 0));
  return fixed_tensor_array(field.type(), unwrap(checked_cast(*values, element)), stored->length());
}

Table with_converted(const Table& table, int index, const Field& field,
                     Array (*convert)(const Array&, const arrow::Field&)) {
  arrow::ArrayVector chunks;
  for (const Array& chunk : table->column(index)->chunks()) {
    chunks.push_back(convert(chunk, *field));
  }
  return unwrap(table->SetColumn(
      index, field, std::make_shared<arrow::ChunkedArray>(std::move(chunks), field->type())));
}

}  // namespace

void disarm_ray_types(arrow::KeyValueMetadata& metadata) {
  const int index = metadata.FindKey(kStoredSchema);
  if (index < 0) return;
  std::string schema = arrow::util::base64_decode(metadata.value(index)).ValueOr("");
  size_t at = schema.find(kRayPrefix);
  if (at == std::string::npos) return;
  for (; at != std::string::npos; at = schema.find(kRayPrefix, at)) {
    schema.replace(at, kRayPrefix.size(), kDisarmedPrefix);
  }
  check(metadata.Set(kStoredSchema, arrow::util::base64_encode(schema)));
}

Field from_ray(const Field& field, bool has_nulls) {
  const std::string kind = ray_kind(*field);
  if (kind.empty()) return field;
  const DataType& type = field->type();
  if (kind == "variable_shaped_tensor") {
    if (type->num_fields() != 2 || type->field(0)->name() != "data" ||
        type->field(1)->name() != "shape") {
      throw bad_tensor(field->name(), "it is " + type->ToString());
    }
    return ragged_field(field->name(), list_element(*field, type->field(0)->type()));
  }
  if (kind != "tensor" && kind != "tensor_v2") return field->RemoveMetadata();
  const std::string details = field->metadata()->Get(kTypeDetails).ValueOr("");
  const Shape shape = details.starts_with('[') ? shape_in_json(details) : shape_in_pickle(details);
  if (!shape) throw bad_tensor(field->name(), "its shape is not a list of integers");
  const DataType element = list_element(*field, type);
  return has_nulls ? ragged_field(field->name(), element)
                   : arrow::field(field->name(), fixed_tensor_type(element, *shape));
}

Table from_ray(const Table& table) {
  Table converted = table;
  for (int index = 0; index < table->num_columns(); ++index) {
    const Field field = from_ray(table->field(index), /*has_nulls=*/false);
    if (field != table->field(index)) {
      converted = with_converted(converted, index, field, as_tensors);
    }
  }
  return converted;
}

Table with_raw_tensors(Table table, const arrow::Schema& tensors) {
  for (const Field& field : tensors.fields()) {
    for (const int index : table->schema()->GetAllFieldIndices(field->name())) {
      table = with_converted(table, index, field, tensors_of_bytes);
    }
  }
  return table;
}

}  // namespace headrace
