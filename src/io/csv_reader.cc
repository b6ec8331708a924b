#include "io/csv_reader.h"

#include <arrow/array/array_base.h>
#include <arrow/array/util.h>
#include <arrow/buffer.h>
#include <arrow/csv/chunker.h>
#include <arrow/csv/parser.h>
#include <arrow/table.h>

#include <algorithm>
#include <limits>
#include <unordered_set>

#include "io/csv_columns.h"
#include "io/csv_head.h"
#include "io/csv_rows.h"
#include "memory/recycling_pool.h"

namespace headrace {
namespace {

using arrow::csv::BlockParser;
using arrow::csv::InvalidRow;
using arrow::csv::InvalidRowResult;

RowJudge& row_judge() {
  static RowJudge judge;
  return judge;
}

std::string count_of(int count, const std::string& noun) {
  return std::to_string(count) + " " + noun + (count == 1 ? "" : "s");
}

/// Where the row of that number starts, counting as Arrow does.
size_t offset_of_row(std::string_view text, size_t number, const CsvSyntax& syntax) {
  size_t at = 0;
  while (const std::optional<CsvRow> row = row_at(text, at, syntax)) {
    const bool counts = !syntax.ignore_empty_lines || (text[at] != '\n' && text[at] != '\r');
    if (counts && number-- == 0) break;
    at = row->end;
  }
  return at;
}

bool has_no_values(const BlockParser& parsed, int index) {
  const auto is_empty = [](const uint8_t*, uint32_t size, auto...) {
    return size == 0 ? arrow::Status::OK() : arrow::Status::Cancelled("");
  };
  return parsed.VisitColumn(index, is_empty).ok();
}

class CsvReader final : public TextFormat {
 public:
  explicit CsvReader(CsvReading options) : options_(std::move(options)) {}

  [[nodiscard]] std::optional<TextHead> head(std::string_view start, bool is_all) const override {
    return csv_head(options_, start, is_all);
  }

  [[nodiscard]] size_t whole_records(const TextHead& head, std::string_view text) const override {
    text = text.substr(0, whole_lines(text));
    const auto has = [&](std::optional<char> c) {
      return c && text.find(*c) != std::string_view::npos;
    };
    if (!has(options_.quote_char) && !has(options_.escape_char)) return text.size();
    std::shared_ptr<arrow::Buffer> whole;
    std::shared_ptr<arrow::Buffer> rest;
    check(arrow::csv::MakeChunker(syntax_of(options_, head.delimiter))
              ->Process(std::make_shared<arrow::Buffer>(text), &whole, &rest));
    return whole->size();
  }

  [[nodiscard]] bool cuts_anywhere(const TextHead& /*head*/) const override { return false; }

  Table parse(const TextHead& head, Records records, const Schema& known, Typing typing) override {
    if (head.names.empty()) {
      return arrow::Table::Make(arrow::schema(arrow::FieldVector{}), arrow::ArrayVector{}, 0);
    }
    const CsvSyntax syntax = syntax_of(options_, head.delimiter);
    const std::unique_ptr<BlockParser> parsed = split(head, records.text, syntax, typing);
    if (parsed->num_rows() > 0) refuse_other_table(head, *known);
    try {
      return convert(head, *parsed, *known, typing);
    } catch (const BadText& fault) {
      if (options_.check_utf8) require_utf8(records.text, kCsvEncodingFix);
      const std::optional<size_t> row = fault.offset();
      if (!row) throw;
      throw BadText(fault.what(), offset_of_row(records.text, *row, syntax), fault.kind());
    }
  }

 private:
  [[nodiscard]] std::unique_ptr<BlockParser> split(const TextHead& head, std::string_view text,
                                                   CsvSyntax syntax, Typing typing) const {
    if (const std::optional<size_t> offset = find_stray_quote(text, syntax)) {
      throw BadText(
          "the value " + quoted_value(text.substr(*offset + 1)) +
              R"( goes on after its closing quote. Pass parse_options=ParseOptions(escape_char="\\") )"
              "if the file escapes quotes, or quote_char=False if they are ordinary characters",
          offset);
    }
    std::exception_ptr failure;
    syntax.invalid_row_handler = [&](const InvalidRow& row) {
      try {
        // The sample leaves a row that does not fit to its task.
        if (typing == Typing::kSample || skips(row)) return InvalidRowResult::Skip;
        throw misfit(row, row.text.data() - text.data());
      } catch (...) {
        failure = std::current_exception();
        return InvalidRowResult::Error;
      }
    };
    auto parser = std::make_unique<BlockParser>(recycling_pool(), std::move(syntax),
                                                static_cast<int32_t>(head.names.size()), 0,
                                                std::numeric_limits<int32_t>::max());
    uint32_t size = 0;
    const arrow::Status status = parser->Parse(text, &size);
    if (failure) std::rethrow_exception(failure);
    if (!status.ok()) throw BadText(status.message());
    // Arrow's own end of a file would close the quote, and make one value of all the rest.
    const size_t rest = text.find_first_not_of("\r\n", size);
    if (rest != std::string_view::npos) throw unclosed_quote(rest);
    return parser;
  }

  [[nodiscard]] bool skips(const InvalidRow& row) const {
    if (options_.ignore_empty_lines &&
        row.text.find_first_not_of(" \t\x1A") == std::string_view::npos) {
      return true;
    }
    return !options_.invalid_row_handler.empty() &&
           row_judge()(options_.invalid_row_handler, row.expected_columns, row.actual_columns,
                       row.text);
  }

  static BadText misfit(const InvalidRow& row, size_t offset) {
    const bool is_short = row.actual_columns < row.expected_columns;
    return BadText(
        "the row " + quoted_value(row.text) + " has " + count_of(row.actual_columns, "field") +
            ", but the file has " + count_of(row.expected_columns, "column") +
            ". In parse_options=ParseOptions(), give the delimiter= if it is another, " +
            (is_short ? "pad_short_rows=True to fill such rows with nulls, " : "") +
            "or invalid_row_handler=lambda row: \"skip\" to leave them out. If the first line is "
            "not the header, pass read_options=ReadOptions(skip_rows=, column_names=)",
        offset);
  }

  /// Files with no header would otherwise each bring columns that are named by their first row.
  void refuse_other_table(const TextHead& head, const arrow::Schema& known) const {
    const auto is_known = [&](const std::string& name) { return known.GetFieldIndex(name) >= 0; };
    const auto has_type = [](const Field& field) { return field->type()->id() != arrow::Type::NA; };
    if (!options_.include_columns.empty() || std::ranges::any_of(head.names, is_known) ||
        std::ranges::none_of(known.fields(), has_type)) {
      return;
    }
    throw BadText("its header starts with " + quoted_value(head.names.front()) +
                  " and has none of the columns of the other files, such as " +
                  quoted_value(known.field(0)->name()) +
                  ". Pass file_extensions= if it is not data, or "
                  "read_options=ReadOptions(column_names=) if the files have no header");
  }

  /// Each column's name and place, which is -1 if the file lacks it.
  [[nodiscard]] std::vector<std::pair<std::string, int>> wanted(const TextHead& head,
                                                                const BlockParser& parsed) const {
    std::vector<std::pair<std::string, int>> columns;
    for (const std::string& name : options_.include_columns) {
      const auto found = std::ranges::find(head.names, name);
      if (found == head.names.end() && !options_.include_missing_columns) {
        throw BadText("it has no column " + quoted_value(name) +
                      ", which is in include_columns. Pass include_missing_columns=True to fill "
                      "it with nulls");
      }
      columns.emplace_back(name, found == head.names.end() ? -1 : found - head.names.begin());
    }
    if (!columns.empty()) return columns;
    std::unordered_set<std::string_view> seen;
    for (int i = 0; i < std::ssize(head.names); ++i) {
      const std::string& name = head.names[i];
      if (name.empty() && has_no_values(parsed, i)) continue;  // as spreadsheets leave them
      if (!seen.insert(name).second) {
        throw BadText("its header has " +
                      (name.empty() ? "several columns with no name"
                                    : "the name " + quoted_value(name) + " twice") +
                      ". Name the columns with read_options=ReadOptions(column_names=, "
                      "skip_rows=1), or if that line is a title, pass only skip_rows");
      }
      columns.emplace_back(name, i);
    }
    return columns;
  }

  Table convert(const TextHead& head, const BlockParser& parsed, const arrow::Schema& known,
                Typing typing) {
    if (!columns_) columns_.emplace(options_);
    CsvColumns& converter = *columns_;
    // Those who name the delimiter have seen the file.
    const bool may_have_commas =
        !chosen_delimiter(options_) && head.delimiter != ',' && options_.decimal_point != ',';
    arrow::FieldVector fields;
    arrow::ArrayVector columns;
    for (const auto& [name, index] : wanted(head, parsed)) {
      const Field earlier = known.GetFieldByName(name);
      const DataType type = earlier ? earlier->type() : nullptr;
      const DataType declared = converter.declared(name);
      if (index < 0) {
        const DataType missing = declared ? declared : type;
        columns.push_back(unwrap(arrow::MakeArrayOfNull(missing ? missing : arrow::null(),
                                                        parsed.num_rows(), recycling_pool())));
      } else {
        columns.push_back(converter.convert(parsed, index, name, type, typing));
      }
      // Where the sample has let it pass, a run that happens to have only such values must too.
      const bool is_new_text = columns.back()->type_id() == arrow::Type::STRING &&
                               (!type || type->id() != arrow::Type::STRING);
      if (may_have_commas && is_new_text && !declared && index >= 0) {
        converter.refuse_decimal_commas(parsed, index, name);
      }
      fields.push_back(arrow::field(name, columns.back()->type()));
    }
    return arrow::Table::Make(arrow::schema(std::move(fields)), columns, parsed.num_rows());
  }

  CsvReading options_;
  std::optional<CsvColumns> columns_;
};

}  // namespace

std::unique_ptr<TextFormat> csv_reader(const CsvReading& options) {
  return std::make_unique<CsvReader>(options);
}

void host_row_judge(RowJudge judge) { row_judge() = std::move(judge); }

}  // namespace headrace
