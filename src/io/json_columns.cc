#include "io/json_columns.h"

#include <arrow/array/array_binary.h>
#include <arrow/array/array_dict.h>
#include <arrow/array/array_nested.h>
#include <arrow/array/builder_binary.h>
#include <arrow/array/builder_primitive.h>
#include <arrow/array/util.h>
#include <arrow/extension_type.h>
#include <arrow/json/converter.h>
#include <arrow/json/parser.h>
#include <arrow/table.h>

#include <algorithm>

#include "block/cast.h"
#include "block/value_types.h"
#include "io/json_scan.h"
#include "memory/recycling_pool.h"

namespace headrace {
namespace {

using JsonKind = arrow::json::Kind;

constexpr int kLongestDecimal = 38;

bool is_any_list(const DataType& type) { return arrow::is_list_like(type->id()); }

/// The type that holds a declared one's values before they are cast or wrapped.
DataType plain_type(const DataType& type) {
  return type->id() == arrow::Type::EXTENSION ? plain_type(storage_of(type)) : value_type_of(type);
}

Field field_for_parser(const Field& field) {
  const DataType type = plain_type(field->type());
  arrow::FieldVector children;
  for (const Field& child : type->fields()) children.push_back(field_for_parser(child));
  if (type->id() == arrow::Type::STRUCT) return field->WithType(arrow::struct_(children));
  if (is_any_list(type)) return field->WithType(arrow::list(children.front()));
  const bool takes_both = arrow::is_string(type->id()) || arrow::is_temporal(type->id());
  return field->WithType(takes_both ? arrow::decimal128(1, 0) : type);
}

bool is_named_as_date(std::string name) {
  for (char& c : name) c = c >= 'A' && c <= 'Z' ? static_cast<char>(c - 'A' + 'a') : c;
  return name.ends_with("_at") || name.ends_with("_time") || name.starts_with("timestamp") ||
         name == "modified" || name == "date" || name == "datetime";
}

/// Calls `visit` with the text of each scalar, or with nothing for a null.
template <class Visit>
void visit_scalars(const arrow::Array& parsed, Visit visit) {
  const arrow::ArrayData& data = *parsed.data();
  const arrow::StringArray texts(data.dictionary);
  const auto* places = data.GetValues<int32_t>(1);
  for (int64_t row = 0; row < data.length; ++row) {
    visit(parsed.IsValid(row) ? std::optional(texts.GetView(places[row])) : std::nullopt);
  }
}

Array without_disguises(const arrow::Array& parsed) {
  arrow::StringBuilder texts(recycling_pool());
  arrow::Int32Builder places(recycling_pool());
  visit_scalars(parsed, [&](std::optional<std::string_view> text) {
    check(text ? places.Append(static_cast<int32_t>(texts.length())) : places.AppendNull());
    if (text) check(texts.Append(undisguised(*text)));
  });
  return std::make_shared<arrow::DictionaryArray>(parsed.type(), unwrap(places.Finish()),
                                                  unwrap(texts.Finish()));
}

arrow::Result<Array> scalars_as(const Array& parsed, const DataType& type) {
  std::shared_ptr<arrow::json::Converter> converter;
  ARROW_RETURN_NOT_OK(arrow::json::MakeConverter(type, recycling_pool(), &converter));
  Array values;
  ARROW_RETURN_NOT_OK(converter->Convert(parsed, &values));
  return values;
}

/// The types that numbers may take, narrowest first. Integers keep every digit.
std::vector<DataType> number_types(const arrow::Array& parsed) {
  bool are_integers = true;
  size_t digits = 0;
  visit_scalars(parsed, [&](std::optional<std::string_view> text) {
    if (!text || !are_integers) return;
    are_integers = is_integer_text(*text);
    digits = std::max(digits, text->size() - (text->starts_with('-') ? 1 : 0));
  });
  if (!are_integers) return {arrow::float64()};
  if (digits > kLongestDecimal) return {};
  return {arrow::int64(), arrow::uint64(), arrow::decimal128(kLongestDecimal, 0)};
}

/// One column, or a part of one, and what is known of it.
struct Slot {
  Array parsed;
  Field field;  ///< The parser's, which tells numbers from strings.
  DataType declared;
  DataType known;  ///< Null if it has had no value.
  std::string path;
  bool may_be_date = true;
};

class JsonConverter {
 public:
  explicit JsonConverter(JsonTyping typing) : typing_(typing) {}

  [[nodiscard]] Array convert(Slot slot) const {
    if (slot.known && slot.known->id() == arrow::Type::NA) slot.known = nullptr;
    if (slot.declared) return as_declared(slot);
    if (slot.parsed->type_id() == arrow::Type::NA) return nulls(slot.known, slot.parsed->length());
    if (slot.parsed->type_id() == arrow::Type::DICTIONARY) return scalars(slot);
    if (slot.known && slot.known->id() != slot.parsed->type_id()) refuse(slot, "another kind");
    return slot.parsed->type_id() == arrow::Type::BOOL ? slot.parsed : nested(slot);
  }

  [[nodiscard]] Array nested(const Slot& slot) const {
    const std::shared_ptr<arrow::ArrayData> data = slot.parsed->data()->Copy();
    const bool is_list = data->type->id() == arrow::Type::LIST;
    arrow::FieldVector fields;
    arrow::ArrayDataVector children;
    const auto add = [&](const std::string& name, int index) {
      const Array child = index < 0 ? nulls(child_type(slot.known, name), data->length)
                                    : convert(child_of(slot, index));
      fields.push_back(arrow::field(name, child->type()));
      children.push_back(child->data());
    };
    if (is_list) {
      add("item", 0);
    } else {
      const auto& type = static_cast<const arrow::StructType&>(*data->type);
      if (slot.known) {
        for (const Field& old : slot.known->fields()) {
          add(old->name(), type.GetFieldIndex(old->name()));
        }
      }
      for (int i = 0; i < type.num_fields(); ++i) {
        if (!child_type(slot.known, type.field(i)->name())) add(type.field(i)->name(), i);
      }
    }
    data->type = is_list ? arrow::list(fields.front()) : arrow::struct_(fields);
    data->child_data = std::move(children);
    return arrow::MakeArray(data);
  }

 private:
  static Array nulls(const DataType& type, int64_t rows) {
    return unwrap(arrow::MakeArrayOfNull(type ? type : arrow::null(), rows, recycling_pool()));
  }

  static DataType child_type(const DataType& given, const std::string& name) {
    const DataType type = given ? plain_type(given) : nullptr;
    if (type && is_any_list(type)) return type->field(0)->type();
    if (!type || type->id() != arrow::Type::STRUCT) return nullptr;
    const Field field = static_cast<const arrow::StructType&>(*type).GetFieldByName(name);
    return field ? field->type() : nullptr;
  }

  [[nodiscard]] Slot child_of(const Slot& parent, int index) const {
    const Field field = parent.parsed->type()->field(index);
    const bool is_column = parent.field == nullptr;
    const bool is_item = parent.parsed->type_id() == arrow::Type::LIST;
    return {arrow::MakeArray(parent.parsed->data()->child_data[index]),
            field,
            child_type(parent.declared, field->name()),
            child_type(parent.known, field->name()),
            is_item ? parent.path + "[]" : parent.path + (is_column ? "" : ".") + field->name(),
            !typing_.dates_by_name || (is_column && is_named_as_date(field->name()))};
  }

  [[nodiscard]] Array texts_of(const Slot& slot) const {
    const bool is_string = JsonKind::FromTag(slot.field->metadata()) == JsonKind::kString;
    return typing_.has_disguises && !is_string ? without_disguises(*slot.parsed) : slot.parsed;
  }

  [[nodiscard]] Array as_declared(const Slot& slot) const {
    const DataType plain = plain_type(slot.declared);
    arrow::Result<Array> values = slot.parsed;
    if (slot.parsed->type_id() == arrow::Type::DICTIONARY) {
      const Array texts = texts_of(slot);
      values = scalars_as(texts, plain);
      if (!values.ok() && arrow::is_temporal(plain->id())) values = other_times(texts, plain);
    } else if (arrow::is_nested(slot.parsed->type_id())) {
      values = nested(slot);
      // Fields that were not declared are inferred, and must not be cast away.
      if (plain->id() == arrow::Type::STRUCT || plain->id() == arrow::Type::LIST) {
        if (slot.declared == plain) return *values;
      }
    }
    const bool is_extension = slot.declared->id() == arrow::Type::EXTENSION;
    if (values.ok()) values = checked_cast(**values, is_extension ? plain : slot.declared);
    if (!values.ok()) {
      throw BadText("column " + quoted_value(slot.path) + " is declared as " +
                    slot.declared->ToString() + ": " + values.status().message());
    }
    return is_extension ? arrow::ExtensionType::WrapArray(slot.declared, *values) : *values;
  }

  /// Arrow takes timestamps only as strings, and dates only as numbers.
  static arrow::Result<Array> other_times(const Array& texts, const DataType& type) {
    arrow::Result<Array> values = scalars_as(texts, arrow::int64());
    if (!values.ok()) values = scalars_as(texts, arrow::utf8());
    return values.ok() ? checked_cast(**values, type) : values;
  }

  [[nodiscard]] Array scalars(const Slot& slot) const {
    const bool is_string = JsonKind::FromTag(slot.field->metadata()) == JsonKind::kString;
    const Array texts = texts_of(slot);
    const DataType& known = slot.known;
    const bool was_string =
        known && (known->id() == arrow::Type::STRING || known->id() == arrow::Type::TIMESTAMP);
    const bool was_number =
        known && (arrow::is_numeric(known->id()) || arrow::is_decimal(known->id()));
    if (known && !(is_string ? was_string : was_number)) {
      refuse(slot, is_string ? "a string" : "a number");
    }
    if (known) {
      if (const arrow::Result<Array> same = scalars_as(texts, known); same.ok()) return *same;
    }
    std::vector<DataType> types = {arrow::utf8()};
    if (!is_string) types = number_types(*texts);
    if (is_string && !known && slot.may_be_date) {
      types.insert(types.begin(), arrow::timestamp(arrow::TimeUnit::SECOND));
    }
    // Never a step back: integers that were too large for one run may be negative in another.
    const auto tried =
        std::ranges::find_if(types, [&](auto& one) { return known && one->Equals(known); });
    if (tried != types.end()) types.erase(types.begin(), tried + 1);
    for (const DataType& type : types) {
      const bool widens =
          known && known->id() == arrow::Type::INT64 && type->id() == arrow::Type::DOUBLE;
      if (known && typing_.typing == Typing::kStream && !widens) break;
      if (const arrow::Result<Array> values = scalars_as(texts, type); values.ok()) return *values;
    }
    refuse(slot, is_string ? "a string that is no timestamp in whole seconds"
                           : "a number that does not fit");
  }

  [[noreturn]] static void refuse(const Slot& slot, const std::string& found) {
    const std::string earlier =
        slot.known ? " is " + slot.known->ToString() + " in the first rows, but here" : "";
    throw BadText("column " + quoted_value(slot.path) + earlier + " has " + found + ". " +
                      json_type_fix(slot.path),
                  std::nullopt, ErrorKind::kSchema);
  }

  JsonTyping typing_;
};

}  // namespace

Schema schema_for_parser(const arrow::Schema& declared) {
  arrow::FieldVector fields;
  for (const Field& field : declared.fields()) fields.push_back(field_for_parser(field));
  return arrow::schema(std::move(fields));
}

Table convert_json(const Array& parsed, const Schema& declared, const Schema& known,
                   JsonTyping typing) {
  const Array rows = JsonConverter(typing).nested(
      {.parsed = parsed,
       .declared = declared ? arrow::struct_(declared->fields()) : nullptr,
       .known = arrow::struct_(known->fields())});
  return arrow::Table::Make(arrow::schema(rows->type()->fields()),
                            static_cast<const arrow::StructArray&>(*rows).fields(), rows->length());
}

std::string json_type_fix(const std::string& column) {
  const bool is_nested = column.find_first_of(".[/") != std::string::npos;
  return "Declare its type with parse_options=ParseOptions(explicit_schema=" +
         (is_nested ? "" : "pa.schema({" + quoted_value(column) + ": pa.string()})") +
         "): a string column takes numbers too";
}

}  // namespace headrace
