#include "io/text_writer.h"

#include <arrow/array.h>
#include <arrow/buffer.h>
#include <arrow/table.h>

#include "block/cast.h"
#include "block/value_types.h"
#include "headrace/error.h"
#include "io/compression.h"

namespace headrace {
namespace {

/// How much text is made between two looks at whether to stop, and is compressed at a time.
constexpr size_t kTextStep = 256 << 10;

/// What a file has between and after its parts.
struct Punctuation {
  std::string between;
  std::string closing;
};

Bytes packed(std::string_view text, const std::string& codec) {
  Compressor compressor(text.empty() ? "" : codec);
  compressor.add(text);
  return compressor.finish();
}

class TextJoiner final : public PartJoiner {
 public:
  TextJoiner(const Punctuation& punctuation, const std::string& codec)
      : between_(packed(punctuation.between, codec)),
        closing_(packed(punctuation.closing, codec)) {}

  Bytes add(const Bytes& part) override {
    if (std::exchange(is_first_, false) || between_->size() == 0) return part;
    return unwrap(arrow::ConcatenateBuffers({between_, part}));
  }
  Bytes finish() override { return closing_; }

 private:
  Bytes between_;
  Bytes closing_;
  bool is_first_ = true;
};

class TextWriter : public FileFormat {
 public:
  TextWriter(Punctuation punctuation, std::string codec)
      : punctuation_(std::move(punctuation)), codec_(std::move(codec)) {}

  [[nodiscard]] Schema stored_schema(const Schema& schema) const final {
    std::ignore = rows_of(*unwrap(arrow::RecordBatch::MakeEmpty(schema)));
    return schema;
  }

  [[nodiscard]] Bytes preamble(const Schema& schema) const final {
    return packed(opening(*schema), codec_);
  }

  [[nodiscard]] Bytes encode(const Table& rows, const std::atomic<bool>& stop) const final {
    Compressor compressor(codec_);
    std::string text;
    bool is_first = true;
    arrow::TableBatchReader batches(*rows);
    while (const auto batch = unwrap(batches.Next())) {
      const ValueWriter write_row = rows_of(*batch);
      for (int64_t row = 0; row < batch->num_rows(); ++row) {
        if (!std::exchange(is_first, false)) text += punctuation_.between;
        write_row(row, text);
        if (text.size() < kTextStep) continue;
        if (stop) throw Error(ErrorKind::kEngine, "the write was stopped");
        compressor.add(text);
        text.clear();
      }
    }
    compressor.add(text);
    return compressor.finish();
  }

  [[nodiscard]] std::unique_ptr<PartJoiner> joiner() const final {
    return std::make_unique<TextJoiner>(punctuation_, codec_);
  }

  [[nodiscard]] bool needs_one_schema() const final { return false; }

 private:
  [[nodiscard]] virtual std::string opening(const arrow::Schema& schema) const = 0;
  [[nodiscard]] virtual ValueWriter rows_of(const arrow::RecordBatch& batch) const = 0;

  Punctuation punctuation_;
  std::string codec_;
};

class JsonWriter final : public TextWriter {
 public:
  JsonWriter(const JsonWriting& options, const std::string& codec)
      : TextWriter(options.lines ? Punctuation{} : Punctuation{",", "]"}, codec),
        options_(options) {}

 private:
  [[nodiscard]] std::string opening(const arrow::Schema& /*schema*/) const override {
    return options_.lines ? "" : "[";
  }

  [[nodiscard]] ValueWriter rows_of(const arrow::RecordBatch& batch) const override {
    std::vector<std::pair<std::string, ValueWriter>> columns;
    for (int i = 0; i < batch.num_columns(); ++i) {
      const Field& field = batch.schema()->field(i);
      std::string key = i == 0 ? "{" : ",";
      append_json_string(field->name(), options_.ascii, key);
      columns.emplace_back(key + ":",
                           json_writer_of(*field, batch.column(i), options_, field->name()));
    }
    return [columns = std::move(columns), lines = options_.lines](int64_t row, std::string& out) {
      for (const auto& [key, value] : columns) value(row, out += key);
      out += lines ? "}\n" : "}";
    };
  }

  JsonWriting options_;
};

class CsvWriter final : public TextWriter {
 public:
  CsvWriter(const CsvWriting& options, const std::string& codec)
      : TextWriter({}, codec), options_(options), special_{'"', '\r', '\n', options.delimiter} {}

 private:
  enum class Quotes : uint8_t { kAlways, kIfSpecial, kNever };

  struct Column {
    std::string name;
    Array values;
    ValueWriter write;
    Quotes quotes = Quotes::kAlways;
  };

  [[nodiscard]] std::string opening(const arrow::Schema& schema) const override {
    std::string header;
    if (!options_.include_header) return header;
    const Quotes quotes = options_.quoting_header == "none" ? Quotes::kNever : Quotes::kAlways;
    for (int i = 0; i < schema.num_fields(); ++i) {
      if (i > 0) header += options_.delimiter;
      append_field(schema.field(i)->name(), quotes, schema.field(i)->name(), header);
    }
    return header + options_.eol;
  }

  [[nodiscard]] ValueWriter rows_of(const arrow::RecordBatch& batch) const override {
    std::vector<Column> columns;
    columns.reserve(batch.num_columns());
    for (int i = 0; i < batch.num_columns(); ++i) {
      columns.push_back(column_of(*batch.schema()->field(i), batch.column(i)));
    }
    return [this, columns = std::move(columns), value = std::string()](int64_t row,
                                                                       std::string& out) mutable {
      const size_t start = out.size();
      for (const Column& column : columns) {
        if (&column != columns.data()) out += options_.delimiter;
        if (column.values->IsNull(row)) {
          out += options_.null_string;
          continue;
        }
        value.clear();
        column.write(row, value);
        append_field(value, column.quotes, column.name, out);
      }
      // Readers pass over an empty line.
      if (out.size() == start && options_.quoting_style != "none") out += "\"\"";
      out += options_.eol;
    };
  }

  [[nodiscard]] Column column_of(const arrow::Field& field, Array values) const {
    if (values->type_id() == arrow::Type::DICTIONARY) {
      values = unwrap(checked_cast(*values, value_type_of(values->type())),
                      "column \"" + field.name() + "\"");
    }
    const arrow::Type::type id = values->type_id();
    const bool is_plain = arrow::is_primitive(id) || arrow::is_decimal(id);
    Column column{field.name(), values, writer_of(field, values)};
    if (is_plain && options_.quoting_style == "needed") column.quotes = Quotes::kIfSpecial;
    if (options_.quoting_style == "none") column.quotes = Quotes::kNever;
    return column;
  }

  static ValueWriter writer_of(const arrow::Field& field, Array values) {
    if (values->type_id() == arrow::Type::HALF_FLOAT) {
      values = unwrap(checked_cast(*values, arrow::float32()));
    }
    if (values->type_id() == arrow::Type::FLOAT) return numbers<arrow::FloatArray>(values);
    if (values->type_id() == arrow::Type::DOUBLE) return numbers<arrow::DoubleArray>(values);
    if (arrow::is_integer(values->type_id()) || arrow::is_nested(values->type()->storage_id())) {
      return json_writer_of(field, values, {.ascii = false}, field.name());
    }
    return
        [texts = std::static_pointer_cast<arrow::LargeStringArray>(as_text(*values, field.name()))](
            int64_t row, std::string& out) { out += texts->GetView(row); };
  }

  template <class Typed>
  static ValueWriter numbers(const Array& values) {
    return [typed = std::static_pointer_cast<Typed>(values)](int64_t row, std::string& out) {
      append_number(typed->Value(row), out);
    };
  }

  void append_field(std::string_view text, Quotes quotes, const std::string& column,
                    std::string& out) const {
    const auto is_special = [this](char c) {
      return c == special_[0] || c == special_[1] || c == special_[2] || c == special_[3];
    };
    if (quotes != Quotes::kAlways && std::ranges::none_of(text, is_special)) {
      out += text;
      return;
    }
    if (quotes == Quotes::kNever) {
      throw Error(ErrorKind::kInvalid,
                  "cannot write column \"" + column +
                      "\" without quotes: it has a quote, a newline or the delimiter. Use the "
                      "quoting style \"needed\"");
    }
    out += '"';
    for (size_t quote = 0; (quote = text.find('"')) != std::string_view::npos;) {
      out.append(text.substr(0, quote + 1)).append(1, '"');
      text.remove_prefix(quote + 1);
    }
    out.append(text).append(1, '"');
  }

  CsvWriting options_;
  std::array<char, 4> special_;
};

}  // namespace

std::shared_ptr<const FileFormat> csv_format(const CsvWriting& options, const std::string& codec) {
  return std::make_shared<CsvWriter>(options, codec);
}

std::shared_ptr<const FileFormat> json_format(const JsonWriting& options,
                                              const std::string& codec) {
  return std::make_shared<JsonWriter>(options, codec);
}

}  // namespace headrace
