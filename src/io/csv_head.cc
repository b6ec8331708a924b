#include "io/csv_head.h"

#include <arrow/csv/parser.h>

#include <algorithm>

#include "io/csv_rows.h"
#include "memory/recycling_pool.h"

namespace headrace {
namespace {

constexpr std::string_view kUsualDelimiters = ",;\t|";
constexpr size_t kRowsLookedAt = 30;
/// Fewer rows than this are not enough to judge the first by, unless they are all.
constexpr size_t kRowsNeeded = 3;

/// The first rows that are not blank, if the delimiter is this one.
struct Reading {
  Reading(const CsvReading& options, char delimiter, std::string_view text, size_t start)
      : delimiter(delimiter) {
    const CsvSyntax syntax = syntax_of(options, delimiter);
    while (rows.size() < kRowsLookedAt) {
      const std::optional<CsvRow> row = row_at(text, start, syntax);
      if (!row) break;
      if (!row->is_blank()) rows.push_back(*row);
      start = row->end;
    }
  }

  [[nodiscard]] int columns() const { return rows.empty() ? 0 : rows.front().fields; }
  [[nodiscard]] bool is_table_from(size_t first) const {
    return first < rows.size() && rows[first].fields > 1 &&
           std::all_of(rows.begin() + static_cast<ptrdiff_t>(first), rows.end(),
                       [&](const CsvRow& row) { return row.fields == rows[first].fields; });
  }

  /// The row that looks like the header, if those above it look like a title: one value each, or
  /// two for a label and its value, padded with delimiters or not.
  [[nodiscard]] std::optional<CsvRow> header_under_title() const {
    for (size_t i = 0; i + 1 < rows.size(); ++i) {
      const bool is_full = rows[i].filled == rows[i].fields;
      if (is_full && is_table_from(i)) return i > 0 ? std::optional(rows[i]) : std::nullopt;
      if (rows[i].filled > (rows[i].fields == rows.back().fields ? 1 : 2)) break;
      if (i == 0 && rows[i].fields == 2 && !starts_filled) break;
    }
    return std::nullopt;
  }

  char delimiter;
  std::vector<CsvRow> rows;
  bool starts_filled = true;
};

std::string delimiter_option(char delimiter) {
  return "parse_options=ParseOptions(delimiter=\"" +
         (delimiter == '\t' ? "\\t" : std::string(1, delimiter)) + "\")";
}

/// Returns where the line after `lines` starts, or nothing if the text ends first.
std::optional<size_t> after_lines(std::string_view text, int64_t lines) {
  size_t at = 0;
  for (; lines > 0; --lines) {
    at = text.find_first_of("\r\n", at);
    if (at == std::string_view::npos) return std::nullopt;
    at += text.substr(at, 2) == "\r\n" ? 2 : 1;
  }
  return at;
}

class HeadReader {
 public:
  HeadReader(const CsvReading& options, std::string_view text, bool is_all)
      : options_(options),
        text_(is_all ? text : text.substr(0, whole_lines(text))),
        is_all_(is_all),
        has_header_(options.column_names.empty() && !options.autogenerate_column_names) {}

  std::optional<TextHead> read() {
    if (text_.empty() && is_all_ && options_.column_names.empty()) {
      throw BadText(
          "it is empty, without even a header. Remove it, leave it out with partition_filter=, or "
          "let the read skip it with DataContext.max_errored_blocks");
    }
    TextHead head{.names = options_.column_names,
                  .delimiter = chosen_delimiter(options_).value_or(',')};
    const std::optional<size_t> start = after_lines(text_, options_.skip_rows);
    if (!start) return no_rows(std::move(head));
    head.bytes = *start;
    const bool is_declared = read_declaration(head);
    if (head.names.empty()) {
      const bool guesses = !is_declared && (!options_.delimiter || doubts_comma(head.bytes));
      const Reading reading = guesses ? guess(head.bytes) : read_with(head.delimiter, head.bytes);
      if (reading.rows.size() < kRowsNeeded && !is_all_) return std::nullopt;
      head.delimiter = reading.delimiter;
      if (!read_names(reading, head)) return no_rows(std::move(head));
    }
    const CsvSyntax syntax = syntax_of(options_, head.delimiter);
    for (int32_t i = 0; i < options_.skip_rows_after_names; ++i) {
      const std::optional<CsvRow> row = row_at(text_, head.bytes, syntax);
      if (!row) return no_rows(std::move(head));
      head.bytes = row->end;
    }
    return head;
  }

 private:
  [[nodiscard]] std::optional<TextHead> no_rows(TextHead head) const {
    head.bytes = text_.size();
    return is_all_ ? std::optional(std::move(head)) : std::nullopt;
  }

  [[nodiscard]] Reading read_with(char delimiter, size_t start) const {
    Reading reading(options_, delimiter, text_, start);
    // A header may start with no name, over what pandas and R call the index.
    if (!reading.rows.empty()) {
      const std::string_view first = text_.substr(reading.rows.front().start);
      reading.starts_filled = first.front() != delimiter && !first.starts_with("\"\"");
    }
    return reading;
  }

  [[nodiscard]] bool doubts_comma(size_t start) const {
    const auto parts = [&](char delimiter) { return read_with(delimiter, start).columns() > 1; };
    return options_.delimiter == kAssumedComma && has_header_ && !parts(',') &&
           std::ranges::any_of(kUsualDelimiters.substr(1), parts);
  }

  /// Excel takes a first line such as "sep=;" to name the delimiter.
  bool read_declaration(TextHead& head) const {
    const std::string_view rest = text_.substr(head.bytes);
    if (!rest.starts_with("sep=") || rest.find_first_of("\r\n") != 5) return false;
    head.delimiter = chosen_delimiter(options_).value_or(rest[4]);
    head.bytes += after_lines(rest, 1).value_or(0);
    return true;
  }

  [[nodiscard]] Reading guess(size_t start) const {
    const Reading commas = read_with(',', start);
    const std::string_view seen =
        commas.rows.empty() ? text_ : text_.substr(start, commas.rows.back().end - start);
    std::vector<Reading> readings{commas};
    for (const char delimiter : kUsualDelimiters.substr(1)) {
      if (seen.find(delimiter) != std::string_view::npos) {
        readings.push_back(read_with(delimiter, start));
      }
    }
    const Reading* table = nullptr;
    for (const Reading& reading : readings) {
      if (!reading.is_table_from(0)) continue;
      if (table != nullptr) {
        throw BadText("its delimiter is ambiguous. Pass " + delimiter_option(table->delimiter) +
                      " or " + delimiter_option(reading.delimiter));
      }
      table = &reading;
    }
    if (table != nullptr) return *table;
    for (const Reading& reading : readings) refuse_title(reading);
    // Some row is faulty, or there is only one column.
    return *std::ranges::max_element(readings, {}, &Reading::columns);
  }

  void refuse_title(const Reading& reading) const {
    if (!has_header_ || !options_.invalid_row_handler.empty()) return;
    const std::optional<CsvRow> header = reading.header_under_title();
    if (!header) return;
    int lines = 0;
    for (size_t at = 0; at < header->start; ++lines) {
      at += after_lines(text_.substr(at), 1).value_or(text_.size());
    }
    const size_t first = reading.rows.front().start;
    std::string message =
        quoted_value(text_.substr(first, text_.find_first_of("\r\n", first) - first)) +
        " looks like a title above the header. Pass "
        "read_options=ReadOptions(skip_rows=" +
        std::to_string(lines) + ")";
    if (reading.delimiter != ',' && !options_.delimiter && reading.columns() == 1) {
      message += ", or " + delimiter_option(',') + " if the file has one column";
    } else {
      message += ", with column_names= if that is no header";
    }
    throw BadText(message, first);
  }

  /// Returns false if the file has no row.
  bool read_names(const Reading& reading, TextHead& head) const {
    CsvSyntax syntax = syntax_of(options_, head.delimiter);
    std::optional<CsvRow> first = row_at(text_, head.bytes, syntax);
    const auto is_skipped = [&](const CsvRow& row) {
      if (has_header_ && !reading.rows.empty()) return row.is_blank();
      return row.is_blank() && row.fields == 1 && (has_header_ || options_.ignore_empty_lines);
    };
    for (size_t at = head.bytes; !first || is_skipped(*first); first = row_at(text_, at, syntax)) {
      if (!first && at < text_.size()) throw unclosed_quote(at);
      if (!first) return false;
      at = first->end;
    }
    if (!has_header_) {
      for (int i = 0; i < first->fields; ++i) head.names.push_back("f" + std::to_string(i));
      return true;
    }
    const std::string_view line = text_.substr(first->start, first->end - first->start);
    try {
      require_utf8(line, kCsvEncodingFix);
    } catch (const BadText& fault) {
      throw BadText(fault.what(), first->start);
    }
    refuse_title(reading);
    arrow::csv::BlockParser parser(recycling_pool(), std::move(syntax), -1, -1, 1);
    uint32_t parsed = 0;
    check(parser.ParseFinal(line, &parsed));
    check(parser.VisitLastRow([&](const uint8_t* data, uint32_t size, auto...) {
      head.names.emplace_back(reinterpret_cast<const char*>(data), size);
      return arrow::Status::OK();
    }));
    head.bytes = first->end;
    return true;
  }

  const CsvReading& options_;
  std::string_view text_;
  bool is_all_;
  bool has_header_;
};

}  // namespace

std::optional<char> chosen_delimiter(const CsvReading& options) {
  return options.delimiter == kAssumedComma ? std::nullopt : options.delimiter;
}

std::optional<TextHead> csv_head(const CsvReading& options, std::string_view start, bool is_all) {
  return HeadReader(options, start, is_all).read();
}

BadText unclosed_quote(size_t offset) {
  return BadText(
      "a quote in this row is never closed. If quotes are ordinary characters in this file, pass "
      "parse_options=ParseOptions(quote_char=False)",
      offset);
}

}  // namespace headrace
