#include "io/json_values.h"

#include <arrow/array.h>
#include <arrow/compute/cast.h>
#include <arrow/extension_type.h>

#include <bit>
#include <cmath>
#include <span>

#include "block/block.h"
#include "block/kernels.h"
#include "block/tensor.h"
#include "headrace/error.h"

namespace headrace {
namespace {

using TypeId = arrow::Type;

Array cast_for_writing(const arrow::Array& array, const DataType& type, const std::string& column) {
  auto options = arrow::compute::CastOptions::Safe();
  options.allow_time_truncate = true;  // only a unit that the user asked for is coarser
  const arrow::Result<Array> result = arrow::compute::Cast(array, type, options, kernels());
  if (result.ok()) return *result;
  if (result.status().IsOutOfMemory()) check(result.status());
  throw Error(ErrorKind::kInvalid, "cannot write column \"" + column + "\" (" +
                                       array.type()->ToString() +
                                       ") as text: " + result.status().message() +
                                       ". Convert it, drop it, or use write_parquet()");
}

arrow::TimeUnit::type unit_named(const std::string& name) {
  if (name == "s") return arrow::TimeUnit::SECOND;
  if (name == "us") return arrow::TimeUnit::MICRO;
  return name == "ns" ? arrow::TimeUnit::NANO : arrow::TimeUnit::MILLI;
}

void append_escape(uint32_t unit, std::string& out) {
  out += "\\u";
  for (int shift = 12; shift >= 0; shift -= 4) out += "0123456789abcdef"[(unit >> shift) & 0xF];
}

/// Escapes the character that `text` starts with, and returns its size.
size_t append_escaped(std::string_view text, std::string& out) {
  constexpr std::string_view kShort = "\"\\\n\r\t";
  const auto lead = static_cast<uint8_t>(text.front());
  if (const size_t known = kShort.find(text.front()); known != std::string_view::npos) {
    out += '\\';
    out += "\"\\nrt"[known];
    return 1;
  }
  const size_t size = std::min<size_t>(std::max(std::countl_one(lead), 1), text.size());
  const auto continues = [](char byte) { return (static_cast<uint8_t>(byte) & 0xC0U) == 0x80; };
  if (size > 4 || !std::ranges::all_of(text.substr(1, size - 1), continues)) {
    append_escape(0xFFFD, out);  // a file's name need not be UTF-8
    return 1;
  }
  uint32_t code = size == 1 ? lead : lead & (0x7FU >> size);
  for (size_t i = 1; i < size; ++i) code = (code << 6) | (text[i] & 0x3F);
  if (code > 0xFFFF) append_escape(0xD7C0 + (code >> 10), out);
  append_escape(code > 0xFFFF ? 0xDC00 + (code & 0x3FF) : code, out);
  return size;
}

void append_rounded(double value, int decimals, std::string& out) {
  std::array<char, 400> digits{};
  const char* end = std::to_chars(digits.data(), digits.data() + digits.size(), value,
                                  std::chars_format::fixed, decimals)
                        .ptr;
  std::from_chars(digits.data(), end, value);
  append_number(value, out);
}

void append_items(const ValueWriter& item, int64_t first, int64_t count, std::string& out) {
  out += '[';
  for (int64_t i = 0; i < count; ++i) {
    if (i > 0) out += ',';
    item(first + i, out);
  }
  out += ']';
}

void append_tensor(const ValueWriter& element, int64_t first, std::span<const int64_t> shape,
                   std::string& out) {
  if (shape.empty()) return element(first, out);
  if (shape.size() == 1) return append_items(element, first, shape.front(), out);
  int64_t stride = 1;
  for (const int64_t extent : shape.subspan(1)) stride *= extent;
  const auto row = [&](int64_t i, std::string& to) {
    append_tensor(element, first + (i * stride), shape.subspan(1), to);
  };
  append_items(row, 0, shape.front(), out);
}

class JsonWriters {
 public:
  JsonWriters(const JsonStyle& style, const std::string& column) : style_(style), column_(column) {}

  [[nodiscard]] ValueWriter of(const arrow::Field& field, const Array& array) const {
    if (array->type_id() == TypeId::NA) return [](int64_t, std::string& out) { out += "null"; };
    ValueWriter valid = is_ragged(field) ? ragged(array) : of_valid(array);
    if (array->null_count() == 0) return valid;
    return [array, valid = std::move(valid)](int64_t row, std::string& out) {
      if (array->IsValid(row)) return valid(row, out);
      out += "null";
    };
  }

 private:
  template <class Typed>
  [[nodiscard]] std::shared_ptr<Typed> as(const Array& array, const DataType& type) const {
    return std::static_pointer_cast<Typed>(cast_for_writing(*array, type, column_));
  }

  [[nodiscard]] ValueWriter of_valid(const Array& array) const {
    const TypeId::type id = array->type_id();
    if (id == TypeId::UINT64) return integers<arrow::UInt64Array>(array, arrow::uint64());
    if (arrow::is_integer(id)) return integers<arrow::Int64Array>(array, arrow::int64());
    if (arrow::is_floating(id)) return floats(array);
    if (id == TypeId::TIMESTAMP || arrow::is_date(id)) return instants(array);
    if (id == TypeId::DURATION) return durations(array);
    if (id == TypeId::LIST || id == TypeId::MAP) return lists<arrow::ListArray>(array);
    if (id == TypeId::LARGE_LIST) return lists<arrow::LargeListArray>(array);
    if (id == TypeId::FIXED_SIZE_LIST) return lists<arrow::FixedSizeListArray>(array);
    if (id == TypeId::STRUCT) return objects(static_cast<const arrow::StructArray&>(*array));
    if (id == TypeId::DICTIONARY) return categories(array);
    if (id == TypeId::EXTENSION) return extended(array);
    const auto texts = as<arrow::LargeStringArray>(array, arrow::large_utf8());
    if (id == TypeId::BOOL || arrow::is_decimal(id)) {
      return [texts](int64_t row, std::string& out) { out += texts->GetView(row); };
    }
    return [texts, ascii = style_.ascii](int64_t row, std::string& out) {
      append_json_string(texts->GetView(row), ascii, out);
    };
  }

  template <class Typed>
  [[nodiscard]] ValueWriter integers(const Array& array, const DataType& type) const {
    return [values = as<Typed>(array, type)](int64_t row, std::string& out) {
      append_number(values->Value(row), out);
    };
  }

  [[nodiscard]] ValueWriter floats(const Array& array) const {
    return [values = as<arrow::DoubleArray>(array, arrow::float64()), decimals = style_.decimals](
               int64_t row, std::string& out) {
      const double value = values->Value(row);
      if (std::isfinite(value)) {
        return decimals ? append_rounded(value, *decimals, out) : append_number(value, out);
      }
      // JSON has no word for infinity, but no double is nearer to these.
      out += std::isnan(value) ? "null" : (value > 0 ? "1e999" : "-1e999");
    };
  }

  [[nodiscard]] ValueWriter instants(Array array) const {
    const bool is_date = array->type_id() != TypeId::TIMESTAMP;
    if (!is_date || style_.epoch) {
      const auto* type =
          is_date ? nullptr : static_cast<const arrow::TimestampType*>(array->type().get());
      const auto unit = style_.time_unit || type == nullptr || style_.epoch
                            ? unit_named(style_.time_unit.value_or("ms"))
                            : type->unit();
      const bool has_zone = type != nullptr && !type->timezone().empty();
      array = as<arrow::Array>(array, arrow::timestamp(unit, has_zone ? "UTC" : ""));
    }
    if (style_.epoch) return integers<arrow::Int64Array>(array, arrow::int64());
    return [texts = as<arrow::LargeStringArray>(array, arrow::large_utf8())](int64_t row,
                                                                             std::string& out) {
      const size_t start = out.size();
      out.append(1, '"').append(texts->GetView(row)).append(1, '"');
      if (const size_t space = out.find(' ', start); space != std::string::npos) out[space] = 'T';
    };
  }

  [[nodiscard]] ValueWriter durations(Array array) const {
    if (style_.time_unit || style_.epoch) {
      array = as<arrow::Array>(array, arrow::duration(unit_named(style_.time_unit.value_or("ms"))));
    }
    if (style_.epoch) return integers<arrow::Int64Array>(array, arrow::int64());
    const size_t decimals =
        size_t{3} * static_cast<const arrow::DurationType&>(*array->type()).unit();
    return [counts = as<arrow::Int64Array>(array, arrow::int64()), decimals](int64_t row,
                                                                             std::string& out) {
      std::string seconds = std::to_string(counts->Value(row));
      out += seconds.starts_with('-') ? "\"-PT" : "\"PT";
      if (seconds.starts_with('-')) seconds.erase(0, 1);
      if (seconds.size() <= decimals) seconds.insert(0, decimals + 1 - seconds.size(), '0');
      if (decimals > 0) seconds.insert(seconds.size() - decimals, 1, '.');
      out.append(seconds).append("S\"");
    };
  }

  /// Writes the items of a list array by their offsets. A slice's values are those of the whole
  /// array, so it prepares only the ones in use.
  template <class Lists>
  [[nodiscard]] std::pair<ValueWriter, int64_t> items_of(const Lists& lists) const {
    const int64_t rows = lists.length();
    const int64_t first = rows == 0 ? 0 : lists.value_offset(0);
    const int64_t end = rows == 0 ? 0 : lists.value_offset(rows - 1) + lists.value_length(rows - 1);
    return {of(*lists.type()->field(0), lists.values()->Slice(first, end - first)), first};
  }

  template <class Lists>
  [[nodiscard]] ValueWriter lists(const Array& array) const {
    const auto typed = std::static_pointer_cast<Lists>(array);
    return [typed, items = items_of(*typed)](int64_t row, std::string& out) {
      append_items(items.first, typed->value_offset(row) - items.second, typed->value_length(row),
                   out);
    };
  }

  [[nodiscard]] ValueWriter objects(const arrow::StructArray& array) const {
    std::vector<std::pair<std::string, ValueWriter>> members;
    for (int i = 0; i < array.num_fields(); ++i) {
      const Field& field = array.type()->field(i);
      std::string key = i == 0 ? "" : ",";
      append_json_string(field->name(), style_.ascii, key);
      members.emplace_back(key + ":", of(*field, array.field(i)));
    }
    return [members = std::move(members)](int64_t row, std::string& out) {
      out += '{';
      for (const auto& [key, value] : members) value(row, out += key);
      out += '}';
    };
  }

  [[nodiscard]] ValueWriter categories(const Array& array) const {
    const auto typed = std::static_pointer_cast<arrow::DictionaryArray>(array);
    const Array& values = typed->dictionary();
    return [typed, value = of(arrow::Field("", values->type()), values)](
               int64_t row, std::string& out) { value(typed->GetValueIndex(row), out); };
  }

  [[nodiscard]] ValueWriter extended(const Array& array) const {
    const Array& storage = static_cast<const arrow::ExtensionArray&>(*array).storage();
    std::optional<std::vector<int64_t>> shape = tensor_shape(*array->type());
    if (!shape) return of(arrow::Field("", storage->type()), storage);
    const auto rows = std::static_pointer_cast<arrow::FixedSizeListArray>(storage);
    return
        [rows, items = items_of(*rows), shape = std::move(*shape)](int64_t row, std::string& out) {
          append_tensor(items.first, rows->value_offset(row) - items.second, shape, out);
        };
  }

  [[nodiscard]] ValueWriter ragged(const Array& array) const {
    const auto& parts = static_cast<const arrow::StructArray&>(*array);
    const auto data = as<arrow::LargeListArray>(
        parts.field(0), arrow::large_list(parts.field(0)->type()->field(0)));
    const auto shapes =
        as<arrow::LargeListArray>(parts.field(1), arrow::large_list(arrow::int64()));
    return
        [data, shapes, items = items_of(*data), column = column_](int64_t row, std::string& out) {
          const std::span shape(
              shapes->values()->data()->GetValues<int64_t>(1) + shapes->value_offset(row),
              shapes->value_length(row));
          double elements = 1;
          for (const int64_t extent : shape)
            elements *= extent < 0 ? NAN : static_cast<double>(extent);
          if (elements != static_cast<double>(data->value_length(row))) {
            throw Error(ErrorKind::kInvalid,
                        "column \"" + column + "\" has a tensor whose shape does not fit its data");
          }
          append_tensor(items.first, data->value_offset(row) - items.second, shape, out);
        };
  }

  const JsonStyle& style_;
  const std::string& column_;
};

}  // namespace

ValueWriter json_writer_of(const arrow::Field& field, const Array& array, const JsonStyle& style,
                           const std::string& column) {
  return JsonWriters(style, column).of(field, array);
}

void append_json_string(std::string_view text, bool ascii, std::string& out) {
  const auto needs_escape = [ascii](char c) {
    const auto byte = static_cast<uint8_t>(c);
    return byte < ' ' || c == '"' || c == '\\' || (ascii && byte > 0x7F);
  };
  out += '"';
  while (!text.empty()) {
    const size_t plain = std::ranges::find_if(text, needs_escape) - text.begin();
    out += text.substr(0, plain);
    text.remove_prefix(plain);
    if (!text.empty()) text.remove_prefix(append_escaped(text, out));
  }
  out += '"';
}

Array as_text(const arrow::Array& array, const std::string& column) {
  return cast_for_writing(array, arrow::large_utf8(), column);
}

}  // namespace headrace
