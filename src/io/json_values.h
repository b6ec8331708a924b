#pragma once

#include <algorithm>
#include <array>
#include <charconv>
#include <cstdint>
#include <functional>
#include <optional>
#include <string>
#include <string_view>

#include "block/block.h"

namespace headrace {

struct JsonStyle {
  bool ascii = true;  ///< Whether other characters are escaped.
  /// Whether times are counts of `time_unit` since 1970, or else ISO 8601.
  bool epoch = false;
  std::optional<std::string>
      time_unit;                ///< "s", "ms", "us" or "ns". If not set, each keeps its own.
  std::optional<int> decimals;  ///< If not set, floats keep every digit.
};

/// Appends the value in one row of an array, which it keeps alive.
using ValueWriter = std::function<void(int64_t row, std::string& out)>;

/// Throws an Error that names `column` if JSON cannot hold its values.
ValueWriter json_writer_of(const arrow::Field& field, const Array& array, const JsonStyle& style,
                           const std::string& column);

void append_json_string(std::string_view text, bool ascii, std::string& out);

/// Arrow's spelling of each value that is not null, as large strings. It throws as the above does.
Array as_text(const arrow::Array& array, const std::string& column);

/// Appends the fewest digits that give the number back. A float never looks like an integer.
template <class Number>
void append_number(Number value, std::string& out) {
  std::array<char, 32> digits;  // NOLINT(*-member-init): it is only read as far as it is written
  char* end = std::to_chars(digits.data(), digits.data() + digits.size(), value).ptr;
  out.append(digits.data(), end);
  if constexpr (std::is_floating_point_v<Number>) {
    if (std::none_of(digits.data(), end, [](char c) { return c == '.' || c >= 'a'; })) out += ".0";
  }
}

}  // namespace headrace
