#include "io/csv_columns.h"

#include <arrow/array/array_dict.h>
#include <arrow/csv/converter.h>
#include <arrow/csv/parser.h>
#include <arrow/type.h>
#include <arrow/util/value_parsing.h>

#include <algorithm>
#include <charconv>

#include "block/ipc.h"
#include "memory/recycling_pool.h"

namespace headrace {
namespace {

using arrow::Type;

constexpr int kMostDecimalDigits = 38;

arrow::csv::ConvertOptions convert_options(const CsvReading& given) {
  auto options = arrow::csv::ConvertOptions::Defaults();
  if (!given.column_types.empty()) {
    const Schema types = decode_schema(given.column_types);
    for (const Field& field : types->fields()) options.column_types[field->name()] = field->type();
  }
  if (!given.default_column_type.empty()) {
    options.default_column_type = decode_schema(given.default_column_type)->field(0)->type();
  }
  if (given.null_values) options.null_values = *given.null_values;
  if (given.true_values) options.true_values = *given.true_values;
  if (given.false_values) options.false_values = *given.false_values;
  for (const std::string& format : given.timestamp_parsers) {
    options.timestamp_parsers.push_back(format.empty()
                                            ? arrow::TimestampParser::MakeISO8601()
                                            : arrow::TimestampParser::MakeStrptime(format));
  }
  options.decimal_point = given.decimal_point.value_or('.');
  options.check_utf8 = given.check_utf8;
  options.strings_can_be_null = given.strings_can_be_null;
  options.quoted_strings_can_be_null = given.quoted_strings_can_be_null;
  options.auto_dict_encode = given.auto_dict_encode;
  options.auto_dict_max_cardinality = given.auto_dict_max_cardinality;
  return options;
}

/// The types to try, in Arrow's order, with two more for integers that int64 cannot hold.
std::vector<DataType> inferred_types(bool with_dictionary) {
  using arrow::TimeUnit;
  std::vector<DataType> types = {arrow::null(),
                                 arrow::int64(),
                                 arrow::uint64(),
                                 arrow::decimal128(kMostDecimalDigits, 0),
                                 arrow::boolean(),
                                 arrow::date32(),
                                 arrow::time32(TimeUnit::SECOND),
                                 arrow::timestamp(TimeUnit::SECOND),
                                 arrow::timestamp(TimeUnit::NANO),
                                 arrow::timestamp(TimeUnit::SECOND, "UTC"),
                                 arrow::timestamp(TimeUnit::NANO, "UTC"),
                                 arrow::float64()};
  if (with_dictionary) types.push_back(arrow::dictionary(arrow::int32(), arrow::utf8()));
  types.push_back(arrow::utf8());
  return types;
}

/// Calls `visit` with each value, without the spaces around it, until it returns false.
template <class Visit>
void visit_values(const CsvColumns::Parsed& parsed, int index, Visit visit) {
  std::ignore = parsed.VisitColumn(index, [&](const uint8_t* data, uint32_t size, auto...) {
    std::string_view value(reinterpret_cast<const char*>(data), size);
    value.remove_prefix(std::min(value.find_first_not_of(" \t"), value.size()));
    value = value.substr(0, value.find_last_not_of(" \t") + 1);
    return visit(value) ? arrow::Status::OK() : arrow::Status::Cancelled("");
  });
}

/// Leaves out the spaces that stand between thousands, as in "1 250,5".
std::string without_thousands_spaces(std::string_view value) {
  constexpr std::string_view kDigits = "0123456789";
  std::string text(value);
  for (const std::string_view space : {" ", "\u00a0", "\u202f"}) {
    for (size_t at = 0; (at = text.find(space, at + 1)) != std::string::npos;) {
      const size_t next = at + space.size();
      const size_t digits = std::min(text.find_first_not_of(kDigits, next), text.size()) - next;
      if (digits == 3 && kDigits.find(text[at - 1]) != std::string_view::npos) {
        text.erase(at, space.size());
      }
    }
  }
  return text;
}

/// Arrow gives the row and the value of a failed conversion only inside its message.
BadText conversion_fault(const arrow::Status& status, const std::string& before,
                         const std::string& after, ErrorKind kind) {
  std::string_view reason = status.message();
  std::optional<size_t> row;
  if (constexpr std::string_view kRow = "Row #"; reason.starts_with(kRow)) {
    std::from_chars(reason.data() + kRow.size(), reason.data() + reason.size(), row.emplace());
    reason.remove_prefix(reason.find(": ") + 2);
  }
  constexpr std::string_view kValue = "invalid value '";
  const size_t value = reason.find(kValue);
  if (value == std::string_view::npos || !reason.ends_with('\'')) {
    return BadText(before + "this row's value (" + std::string(reason) + ")" + after, row, kind);
  }
  reason.remove_suffix(1);
  return BadText(before + quoted_value(reason.substr(value + kValue.size())) + after, row, kind);
}

}  // namespace

CsvColumns::CsvColumns(const CsvReading& options)
    : options_{convert_options(options), convert_options(options)},
      ladder_(inferred_types(options.auto_dict_encode)) {
  options_[1].strings_can_be_null = true;
}

DataType CsvColumns::declared(const std::string& name) const {
  const auto found = options_[0].column_types.find(name);
  return found == options_[0].column_types.end() ? options_[0].default_column_type : found->second;
}

Array CsvColumns::convert(const Parsed& parsed, int index, const std::string& name,
                          const DataType& known, Typing typing) {
  const auto column = [&] { return "column " + quoted_value(name); };
  if (const DataType type = declared(name)) {
    const arrow::Result<Array> values = convert_to(type, parsed, index);
    if (values.ok()) return *values;
    throw conversion_fault(
        values.status(), column() + " is declared as " + type->ToString() + ", which cannot hold ",
        ". Declare another type or, if that stands for no value, add it to null_values",
        ErrorKind::kInvalid);
  }
  // Its blanks so far have been nulls, so those to come must be too.
  const bool was_blank = typing == Typing::kStream && known && known->id() == Type::NA;
  const bool is_late = std::ranges::count(late_columns_, name) > 0;
  if (!known || was_blank || typing == Typing::kSample) {
    Array values = climb(parsed, index, known ? known : arrow::null(), was_blank);
    if (was_blank && !is_late && values->type_id() != Type::NA) late_columns_.push_back(name);
    return values;
  }
  const arrow::Result<Array> values = convert_to(known, parsed, index, is_late);
  if (values.ok()) return *values;
  DataType wider;
  if (known->id() == Type::INT64 && !integers_in(parsed, index).only) wider = arrow::float64();
  if (known->id() == Type::TIMESTAMP) {
    wider = arrow::timestamp(arrow::TimeUnit::NANO,
                             static_cast<const arrow::TimestampType&>(*known).timezone());
  }
  const arrow::Result<Array> widened = wider ? convert_to(wider, parsed, index) : values;
  if (widened.ok()) return *widened;
  throw conversion_fault(
      widened.status(),
      column() + " is " + known->ToString() + " in the first rows, which cannot hold ",
      ". Declare its type, as in convert_options=ConvertOptions(column_types={" +
          quoted_value(name) +
          ": pa.string()}), or if that stands for no value, add it to null_values",
      ErrorKind::kSchema);
}

Array CsvColumns::climb(const Parsed& parsed, int index, const DataType& from,
                        bool blanks_are_null) {
  std::optional<Integers> integers;
  const auto suits = [&](Type::type id) {
    if (id != Type::UINT64 && id != Type::DECIMAL128 && id != Type::DOUBLE) return true;
    if (!integers) integers = integers_in(parsed, index);
    const bool is_too_long = integers->only && integers->most_digits > kMostDecimalDigits;
    return !is_too_long && (id == Type::DOUBLE || integers->only);
  };
  arrow::Result<Array> values = arrow::Status::Invalid("no type holds it");
  for (auto type = std::ranges::find_if(ladder_, [&](auto& one) { return one->Equals(from); });
       type != ladder_.end(); ++type) {
    if (!suits((*type)->id())) continue;
    values = convert_to(*type, parsed, index, blanks_are_null);
    if (!values.ok()) continue;
    if ((*type)->id() != Type::DICTIONARY ||
        (*values)->data()->dictionary->length <= options_[0].auto_dict_max_cardinality) {
      return *values;
    }
  }
  throw conversion_fault(values.status(), "no type holds ", "", ErrorKind::kInvalid);
}

arrow::Result<Array> CsvColumns::convert_to(const DataType& type, const Parsed& parsed, int index,
                                            bool blanks_are_null) {
  auto& converter = converters_[type->fingerprint() + (blanks_are_null ? "?" : "")];
  if (!converter) {
    auto made =
        arrow::csv::Converter::Make(type, options_[blanks_are_null ? 1 : 0], recycling_pool());
    if (!made.ok()) throw BadText("column_types: " + made.status().message());
    converter = *made;
  }
  arrow::Result<Array> values = converter->Convert(parsed, index);
  if (values.status().IsOutOfMemory()) check(values.status());
  return values;
}

bool CsvColumns::is_missing(std::string_view value) const {
  return value.empty() || std::ranges::count(options_[0].null_values, value) > 0;
}

CsvColumns::Integers CsvColumns::integers_in(const Parsed& parsed, int index) const {
  Integers integers;
  visit_values(parsed, index, [&](std::string_view value) {
    if (!is_integer_text(value)) return integers.only = is_missing(value);
    integers.most_digits = std::max(integers.most_digits, value.size() - (value[0] == '-' ? 1 : 0));
    return true;
  });
  return integers;
}

void CsvColumns::refuse_decimal_commas(const Parsed& parsed, int index,
                                       const std::string& name) const {
  std::string_view example;
  visit_values(parsed, index, [&](std::string_view value) {
    if (is_missing(value)) return true;
    const bool is_number = without_thousands_spaces(value).find_first_not_of("+-.,eE0123456789") ==
                               std::string::npos &&
                           std::ranges::count(value, ',') <= 1 &&
                           is_integer_text({&value.back(), 1});
    if (!is_number) example = {};
    if (is_number && example.empty() && value.find(',') != std::string_view::npos) example = value;
    return is_number;
  });
  if (example.empty()) return;
  throw BadText(
      "column " + quoted_value(name) + " has numbers such as " + quoted_value(example) +
      R"(. If that is a decimal comma, pass convert_options=ConvertOptions()"
      R"(decimal_point=","), which reads those without marks between thousands. To keep them as )"
      "text, give the column's type in column_types");
}

}  // namespace headrace
