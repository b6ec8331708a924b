#include "block/schema.h"

#include <arrow/array/array_base.h>
#include <arrow/array/array_nested.h>
#include <arrow/array/array_primitive.h>
#include <arrow/array/util.h>
#include <arrow/extension_type.h>
#include <arrow/table.h>
#include <arrow/util/key_value_metadata.h>

#include <algorithm>
#include <cmath>
#include <unordered_set>

#include "block/cast.h"
#include "block/tensor.h"
#include "block/value_types.h"
#include "headrace/error.h"
#include "memory/recycling_pool.h"

namespace headrace {
namespace {

constexpr const char* kGuess = "headrace.guess";

bool is_null(const Field& field) { return field->type()->id() == arrow::Type::NA; }

bool is_guess(const Field& field) {
  // A file may carry the mark on any column.
  return field->type()->id() == arrow::Type::DOUBLE && field->metadata() &&
         field->metadata()->Contains(kGuess);
}

bool is_all_nan(const Array& array) {
  if (array->type_id() != arrow::Type::DOUBLE) return false;
  const auto& values = static_cast<const arrow::DoubleArray&>(*array);
  for (int64_t row = 0; row < values.length(); ++row) {
    if (values.IsValid(row) && !std::isnan(values.Value(row))) return false;
  }
  return true;
}

/// Whether `field` is a tensor with no elements, whose type may have been a guess.
bool has_no_elements(const Field& field) {
  const auto shape = tensor_shape(*field->type());
  return shape && std::ranges::count(*shape, 0) > 0 &&
         !arrow::is_nested(tensor_element(*field)->storage_id());
}

bool is_number(const DataType& type) { return arrow::is_numeric(type->id()); }

bool is_list(const DataType& type) { return arrow::is_var_length_list(type->id()); }

bool is_dictionary(const DataType& type) { return type->id() == arrow::Type::DICTIONARY; }

/// The functions below return null for a conflict.
DataType wider_type(const DataType& a, const DataType& b) {
  if (a->Equals(b)) return a;
  if (is_dictionary(a) != is_dictionary(b) && a->id() != arrow::Type::NA &&
      b->id() != arrow::Type::NA) {
    return wider_type(value_type_of(a), value_type_of(b));
  }
  // Arrow would take int64 and float32 to float32, and lose digits.
  if (is_number(a) && is_number(b) && arrow::is_integer(a->id()) != arrow::is_integer(b->id())) {
    return arrow::float64();
  }
  const auto is_text = [](const DataType& type) { return arrow::is_string(type->id()); };
  const auto is_bytes = [](const DataType& type) { return arrow::is_binary(type->id()); };
  if ((is_text(a) && is_bytes(b)) || (is_bytes(a) && is_text(b))) return nullptr;
  auto options = arrow::Field::MergeOptions::Permissive();
  options.promote_decimal_to_float = false;
  const auto merged = arrow::field("", a)->MergeWith(arrow::field("", b), options);
  return merged.ok() ? (*merged)->type() : nullptr;
}

Field wider_tensor(const Field& a, const Field& b) {
  const auto element_of = [](const Field& field) -> DataType {
    if (is_null(field)) return arrow::null();
    // Rows of one length may have become a tensor in one block, and stayed lists in the next.
    if (is_list(field->type())) return field->type()->field(0)->type();
    return tensor_element(*field);
  };
  if (!element_of(a) || !element_of(b)) return nullptr;
  // numpy calls an empty array float64, for want of anything to go by.
  const bool a_is_empty = has_no_elements(a);
  const DataType element = a_is_empty == has_no_elements(b) || is_null(a) || is_null(b)
                               ? wider_type(element_of(a), element_of(b))
                               : element_of(a_is_empty ? b : a);
  if (!element) return nullptr;
  const auto shape = tensor_shape(*a->type());
  if (shape && shape == tensor_shape(*b->type())) {
    return arrow::field(a->name(), fixed_tensor_type(element, *shape));
  }
  if (is_list(a->type()) || is_list(b->type())) {
    const auto fixed = shape ? shape : tensor_shape(*b->type());
    if (!fixed || fixed->size() != 1) return nullptr;
    return arrow::field(a->name(), arrow::large_list(element));
  }
  return ragged_field(a->name(), element);
}

Field wider_field(const Field& a, const Field& b) {
  if (is_guess(a) != is_guess(b) && !is_null(a) && !is_null(b)) {
    const Field& known = is_guess(a) ? b : a;
    return wider_field(known, arrow::field(a->name(), is_number(known->type()) ? arrow::float64()
                                                                               : arrow::null()));
  }
  if (is_pickled(a) != is_pickled(b) && !is_null(a) && !is_null(b)) return nullptr;
  if (a->type()->Equals(b->type())) return b->nullable() ? a->WithNullable(true) : a;
  if (tensor_element(*a) || tensor_element(*b)) return wider_tensor(a, b);
  if (is_null(a) || is_null(b)) return (is_null(a) ? b : a)->WithNullable(true);
  const DataType type = wider_type(a->type(), b->type());
  return type ? arrow::field(a->name(), type, a->nullable() || b->nullable()) : nullptr;
}

/// What a column becomes when some rows lack it.
Field with_nulls(const Field& field) {
  return wider_field(field, arrow::field(field->name(), arrow::null()));
}

std::string describe(const Field& field) {
  if (is_pickled(field)) return "Python objects";
  if (const DataType element = tensor_element(*field)) return "a tensor of " + element->ToString();
  return field->type()->ToString();
}

Array cast(Array array, const Field& field) {
  const DataType& type = field->type();
  if (array->type()->Equals(type)) return array;
  if (array->type_id() == arrow::Type::NA || (!is_number(type) && is_all_nan(array))) {
    return unwrap(arrow::MakeArrayOfNull(type, array->length(), recycling_pool()),
                  "column \"" + field->name() + "\"");
  }
  if (tensor_shape(*array->type())) {
    array = is_ragged(*field) ? to_ragged(*array)
                              : static_cast<const arrow::ExtensionArray&>(*array).storage();
  }
  const bool fixed = tensor_shape(*type).has_value();
  const DataType target = fixed ? storage_of(type) : type;
  const auto result = checked_cast(*array, target);
  if (!result.ok()) {
    throw Error(ErrorKind::kSchema, "column \"" + field->name() + "\" is " +
                                        array->type()->ToString() + " in some rows and must be " +
                                        describe(field) +
                                        " to hold others: " + result.status().message());
  }
  return fixed ? arrow::ExtensionType::WrapArray(type, *result) : *result;
}

/// Returns -1 if there is none.
int only_column(const arrow::Schema& schema, const std::string& name, std::string_view place) {
  const std::vector<int> found = schema.GetAllFieldIndices(name);
  if (found.size() > 1) {
    throw Error(ErrorKind::kSchema,
                "column \"" + name + "\" appears twice in " + std::string(place));
  }
  return found.empty() ? -1 : found.front();
}

[[noreturn]] void throw_unknown_column(const arrow::Schema& schema, const std::string& name,
                                       std::string_view place) {
  constexpr int kMostListed = 20;
  std::string message = "no column \"" + name + "\" in " + std::string(place) + ". Its columns are";
  for (int i = 0; i < std::min(schema.num_fields(), kMostListed); ++i) {
    message += (i == 0 ? ": \"" : ", \"") + schema.field(i)->name() + "\"";
  }
  if (schema.num_fields() > kMostListed) {
    message += " and " + std::to_string(schema.num_fields() - kMostListed) + " more";
  }
  throw Error(ErrorKind::kUnknownColumn, message + (schema.num_fields() == 0 ? " none" : ""));
}

}  // namespace

bool is_pickled(const Field& field) {
  return field->metadata() && field->metadata()->Contains("headrace.pickled");
}

Field without_guess(const Field& field) {
  if (!is_guess(field)) return field;
  const auto rest = field->metadata()->Copy();
  check(rest->Delete(kGuess));
  return rest->size() > 0 ? field->WithMetadata(rest) : field->RemoveMetadata();
}

Schema widen(const Schema& earlier, const Schema& later, std::string_view earlier_place,
             std::string_view later_place) {
  if (earlier == later || earlier->Equals(*later, /*check_metadata=*/true)) return earlier;
  arrow::FieldVector fields;
  for (const Field& field : earlier->fields()) {
    const int index = only_column(*later, field->name(), later_place);
    const Field other = index < 0 ? nullptr : later->field(index);
    fields.push_back(other ? wider_field(field, other) : with_nulls(field));
    if (!fields.back()) {
      throw Error(ErrorKind::kSchema, "column \"" + field->name() + "\" is " + describe(field) +
                                          " in " + std::string(earlier_place) + " but " +
                                          describe(other) + " in " + std::string(later_place));
    }
  }
  for (const Field& field : later->fields()) {
    if (earlier->GetAllFieldIndices(field->name()).empty()) fields.push_back(with_nulls(field));
  }
  const Schema wider = arrow::schema(std::move(fields));
  return wider->Equals(*earlier, /*check_metadata=*/true) ? earlier : wider;
}

Table mark_guesses(const Table& table) {
  arrow::FieldVector fields = table->schema()->fields();
  bool changed = false;
  for (int i = 0; i < table->num_columns(); ++i) {
    const bool guess = fields[i]->type()->id() == arrow::Type::DOUBLE &&
                       std::ranges::all_of(table->column(i)->chunks(), is_all_nan);
    if (guess == is_guess(fields[i])) continue;
    fields[i] = guess ? fields[i]->WithMergedMetadata(arrow::key_value_metadata({kGuess}, {""}))
                      : without_guess(fields[i]);
    changed = true;
  }
  if (!changed) return table;
  return arrow::Table::Make(arrow::schema(std::move(fields)), table->columns(), table->num_rows());
}

Table conform(const Table& table, const Schema& schema) {
  if (table->schema() == schema || table->schema()->Equals(*schema)) return table;
  arrow::ChunkedArrayVector columns;
  for (const Field& field : schema->fields()) {
    arrow::ArrayVector chunks;
    if (const int index = only_column(*table->schema(), field->name(), "one block"); index >= 0) {
      for (const Array& chunk : table->column(index)->chunks())
        chunks.push_back(cast(chunk, field));
    } else {
      chunks.push_back(cast(std::make_shared<arrow::NullArray>(table->num_rows()), field));
    }
    columns.push_back(std::make_shared<arrow::ChunkedArray>(std::move(chunks), field->type()));
  }
  return arrow::Table::Make(schema, std::move(columns), table->num_rows());
}

std::vector<int> column_indices(const arrow::Schema& schema, const std::vector<std::string>& names,
                                std::string_view place) {
  std::vector<int> indices;
  for (const std::string& name : names) {
    indices.push_back(only_column(schema, name, place));
    if (indices.back() < 0) throw_unknown_column(schema, name, place);
  }
  return indices;
}

std::vector<int> other_column_indices(const arrow::Schema& schema,
                                      const std::vector<std::string>& names,
                                      std::string_view place) {
  column_indices(schema, names, place);
  const std::unordered_set<std::string> excluded(names.begin(), names.end());
  std::vector<int> indices;
  for (int i = 0; i < schema.num_fields(); ++i) {
    if (!excluded.contains(schema.field(i)->name())) indices.push_back(i);
  }
  return indices;
}

}  // namespace headrace
