#include "io/csv_rows.h"

#include <utility>

#include "io/older_arrow.h"

namespace headrace {
namespace {

constexpr size_t kNotFound = std::string_view::npos;

/// Returns the place of the quote that closes the one at `open`.
size_t closing_quote(std::string_view text, size_t open, const CsvSyntax& syntax) {
  for (size_t at = open + 1; at < text.size(); at += 2) {
    const char special[] = {syntax.quote_char, syntax.escape_char};
    at = syntax.escaping ? text.find_first_of(special, at, 2) : text.find(syntax.quote_char, at);
    if (at == kNotFound) break;
    const bool is_doubled =
        syntax.double_quote && at + 1 < text.size() && text[at + 1] == syntax.quote_char;
    if (text[at] == syntax.quote_char && !is_doubled) return at;
  }
  return kNotFound;
}

}  // namespace

CsvSyntax syntax_of(const CsvReading& options, char delimiter) {
  CsvSyntax syntax;
  syntax.delimiter = delimiter;
  syntax.quoting = options.quote_char.has_value();
  syntax.quote_char = options.quote_char.value_or('"');
  syntax.double_quote = options.double_quote;
  syntax.escaping = options.escape_char.has_value();
  syntax.escape_char = options.escape_char.value_or('\\');
  syntax.newlines_in_values = true;
  syntax.ignore_empty_lines = options.ignore_empty_lines;
  set_pad_short_rows(syntax, options.pad_short_rows);
  return syntax;
}

std::optional<CsvRow> row_at(std::string_view text, size_t start, const CsvSyntax& syntax) {
  CsvRow row{.start = start};
  bool is_filled = false;
  for (size_t at = start, field_start = start; at < text.size(); ++at) {
    const char c = text[at];
    if (c == syntax.delimiter || c == '\n' || c == '\r') {
      row.filled += std::exchange(is_filled, false) ? 1 : 0;
      if (c != syntax.delimiter) {
        row.end = at + (text.substr(at, 2) == "\r\n" ? 2 : 1);
        return row;
      }
      ++row.fields;
      field_start = at + 1;
    } else if (syntax.quoting && c == syntax.quote_char && at == field_start) {
      at = closing_quote(text, at, syntax);
      if (at == kNotFound) break;
      is_filled = at > field_start + 1;
    } else {
      is_filled |= c != ' ' && c != '\t';
      if (syntax.escaping && c == syntax.escape_char) ++at;
    }
  }
  return std::nullopt;
}

std::optional<size_t> find_stray_quote(std::string_view text, const CsvSyntax& syntax) {
  if (!syntax.quoting || syntax.escaping || !syntax.double_quote) return std::nullopt;
  const auto parts_fields = [&](char c) { return c == syntax.delimiter || c == '\n' || c == '\r'; };
  for (size_t at = text.find(syntax.quote_char); at != kNotFound;
       at = text.find(syntax.quote_char, at + 1)) {
    if (at > 0 && !parts_fields(text[at - 1])) continue;
    const size_t open = std::exchange(at, closing_quote(text, at, syntax));
    if (at == kNotFound) break;
    size_t next = at + 1;
    while (next < text.size() && text[next] == ' ' && syntax.delimiter != ' ') ++next;
    if (next < text.size() && !parts_fields(text[next])) return open;
  }
  return std::nullopt;
}

}  // namespace headrace
