#include "io/parquet_writer.h"

#include <arrow/array/array_base.h>
#include <arrow/array/util.h>
#include <arrow/io/memory.h>
#include <arrow/table.h>
#include <arrow/type_traits.h>
#include <arrow/util/compression.h>
#include <parquet/arrow/reader.h>
#include <parquet/arrow/schema.h>
#include <parquet/arrow/writer.h>
#include <parquet/file_reader.h>

#include <algorithm>

#include "block/schema.h"
#include "block/tensor.h"
#include "block/value_types.h"
#include "headrace/error.h"
#include "io/parquet_footer.h"
#include "io/parquet_joiner.h"
#include "memory/recycling_pool.h"

namespace headrace {
namespace {

using Builder = parquet::WriterProperties::Builder;

template <class T>
T choose(const std::string& option, const std::string& word,
         std::initializer_list<std::pair<std::string_view, T>> choices) {
  std::string known;
  for (const auto& [name, value] : choices) {
    if (name == word) return value;
    known += (known.empty() ? "\"" : ", \"") + std::string(name) + "\"";
  }
  throw Error(ErrorKind::kInvalid, option + " must be one of " + known + ", not \"" + word + "\"");
}

arrow::Compression::type codec_named(const std::string& word) {
  using enum arrow::Compression::type;
  return choose<arrow::Compression::type>("compression", word,
                                          {{"none", UNCOMPRESSED},
                                           {"snappy", SNAPPY},
                                           {"gzip", GZIP},
                                           {"brotli", BROTLI},
                                           {"lz4", LZ4},
                                           {"lz4_raw", LZ4},
                                           {"zstd", ZSTD}});
}

parquet::Encoding::type encoding_named(const std::string& word) {
  using enum parquet::Encoding::type;
  return choose<parquet::Encoding::type>("column_encoding", word,
                                         {{"plain", PLAIN},
                                          {"rle", RLE},
                                          {"byte_stream_split", BYTE_STREAM_SPLIT},
                                          {"delta_binary_packed", DELTA_BINARY_PACKED},
                                          {"delta_length_byte_array", DELTA_LENGTH_BYTE_ARRAY},
                                          {"delta_byte_array", DELTA_BYTE_ARRAY}});
}

/// Calls `set(value)` for all the columns, and `set(value, path)` for those that are named.
template <class T>
void set_each(const PerColumn<T>& values, auto set) {
  for (const auto& [path, value] : values) path.empty() ? set(value) : set(value, path);
}

void set_columns(Builder& builder, const ParquetOptions& options) {
  set_each(options.compression, [&](const std::string& word, const auto&... path) {
    builder.compression(path..., codec_named(word));
    // zlib's own default. Arrow's 9 takes up to 12 times as long, to save 2% at most.
    if (word == "gzip" && !options.compression_level.contains("")) {
      builder.compression_level(path..., 6);
    }
  });
  set_each(options.compression_level,
           [&](int level, const auto&... path) { builder.compression_level(path..., level); });
  set_each(options.use_dictionary, [&](bool use, const auto&... path) {
    use ? builder.enable_dictionary(path...) : builder.disable_dictionary(path...);
  });
  set_each(options.write_statistics, [&](bool use, const auto&... path) {
    use ? builder.enable_statistics(path...) : builder.disable_statistics(path...);
  });
  set_each(options.column_encoding, [&](const std::string& word, const auto&... path) {
    builder.encoding(path..., encoding_named(word));
  });
}

void set_options(Builder& builder, const ParquetOptions& options) {
  using enum parquet::ParquetVersion::type;
  using Pages = parquet::ParquetDataPageVersion;
  set_columns(builder, options);
  builder.memory_pool(recycling_pool());
  builder.version(choose<parquet::ParquetVersion::type>(
      "version", options.version,
      {{"1.0", PARQUET_1_0}, {"2.4", PARQUET_2_4}, {"2.6", PARQUET_2_6}}));
  if (options.data_page_version) {
    builder.data_page_version(choose<Pages>("data_page_version", *options.data_page_version,
                                            {{"1.0", Pages::V1}, {"2.0", Pages::V2}}));
  }
  if (options.data_page_size) builder.data_pagesize(*options.data_page_size);
  if (options.max_rows_per_page) builder.max_rows_per_page(*options.max_rows_per_page);
  if (options.write_batch_size) builder.write_batch_size(*options.write_batch_size);
  if (options.dictionary_pagesize_limit) {
    builder.dictionary_pagesize_limit(*options.dictionary_pagesize_limit);
  }
  std::vector<parquet::SortingColumn> sorting;
  sorting.reserve(options.sorting_columns.size());
  for (const auto& [column, descending, nulls_first] : options.sorting_columns) {
    sorting.push_back({column, descending, nulls_first});
  }
  builder.set_sorting_columns(std::move(sorting));
  if (options.store_decimal_as_integer) builder.enable_store_decimal_as_integer();
  if (options.write_page_checksum) builder.enable_page_checksum();
  options.write_page_index ? builder.enable_write_page_index() : builder.disable_write_page_index();
}

std::shared_ptr<parquet::ArrowWriterProperties> arrow_properties(const ParquetOptions& options) {
  using enum arrow::TimeUnit::type;
  parquet::ArrowWriterProperties::Builder builder;
  if (options.store_schema) builder.store_schema();
  if (options.coerce_timestamps) {
    builder.coerce_timestamps(choose<arrow::TimeUnit::type>(
        "coerce_timestamps", *options.coerce_timestamps, {{"ms", MILLI}, {"us", MICRO}}));
  }
  if (options.allow_truncated_timestamps) builder.allow_truncated_timestamps();
  if (options.use_deprecated_int96_timestamps) builder.enable_deprecated_int96_timestamps();
  if (!options.use_compliant_nested_type) builder.disable_compliant_nested_types();
  builder.set_time_adjusted_to_utc(options.write_time_adjusted_to_utc);
  return builder.build();
}

void check_levels(const ParquetOptions& options) {
  for (const auto& [path, level] : options.compression_level) {
    auto codec = options.compression.find(path);
    if (codec == options.compression.end()) codec = options.compression.find("");
    if (codec == options.compression.end() || codec->second == "none") continue;
    check(arrow::util::Codec::Create(codec_named(codec->second), level).status(),
          "compression_level cannot be " + std::to_string(level));
  }
}

/// The mean bytes of a value in the widest leaf. A list's elements are each a value.
int64_t value_bytes(const arrow::ArrayData& data) {
  int64_t bytes = std::max(data.type->byte_width(), 1);
  if (data.length > 0 && arrow::is_binary_like(data.type->storage_id())) {
    const auto* offsets = data.GetValues<int32_t>(1);
    bytes = (offsets[data.length] - offsets[0]) / data.length;
  } else if (data.length > 0 && arrow::is_large_binary_like(data.type->storage_id())) {
    const auto* offsets = data.GetValues<int64_t>(1);
    bytes = (offsets[data.length] - offsets[0]) / data.length;
  } else if (data.length > 0 && arrow::is_binary_view_like(data.type->storage_id())) {
    const auto* views = data.GetValues<arrow::BinaryViewType::c_type>(1);
    for (int64_t row = 0; row < data.length; ++row) bytes += views[row].size();
    bytes /= data.length;
  } else if (!data.child_data.empty()) {
    bytes = 1;
  }
  for (const auto& child : data.child_data) bytes = std::max(bytes, value_bytes(*child));
  return bytes;
}

/// Arrow looks at a page's size only between batches, and a reader decompresses a page whole.
int64_t values_per_batch(const arrow::Table& rows, int64_t page_bytes) {
  int64_t widest = 1;
  for (const auto& column : rows.columns()) {
    for (const Array& chunk : column->chunks()) {
      widest = std::max(widest, value_bytes(*chunk->data()));
    }
  }
  return std::clamp<int64_t>(page_bytes / widest, 1, parquet::DEFAULT_WRITE_BATCH_SIZE);
}

/// A dictionary that is a large part of its column saves nothing, and takes most of the time.
int64_t dictionary_bytes(const arrow::Table& rows, int64_t bytes) {
  constexpr int64_t kMost = parquet::DEFAULT_DICTIONARY_PAGE_SIZE_LIMIT;
  const auto is_dictionary = [](const Field& field) {
    return field->type()->id() == arrow::Type::DICTIONARY;
  };
  if (std::ranges::any_of(rows.fields(), is_dictionary)) return kMost;
  return std::clamp<int64_t>(bytes / rows.num_columns() / 4, 4 << 10, kMost);
}

/// A dictionary and statistics would each copy such a value, and then find it too large to keep.
void spare_huge_values(Builder& builder, const arrow::Table& rows) {
  for (int i = 0; i < rows.num_columns(); ++i) {
    const auto is_huge = [](const Array& chunk) {
      return value_bytes(*chunk->data()) > parquet::kDefaultDataPageSize;
    };
    if (!std::ranges::all_of(rows.column(i)->chunks(), is_huge)) continue;
    builder.disable_dictionary(rows.field(i)->name())->disable_statistics(rows.field(i)->name());
  }
}

/// Arrow writes lists whose fixed size is 0, but cannot read them.
bool has_empty_fixed_lists(const arrow::DataType& type) {
  if (type.id() == arrow::Type::EXTENSION) return has_empty_fixed_lists(storage_of(type));
  if (type.id() == arrow::Type::FIXED_SIZE_LIST &&
      static_cast<const arrow::FixedSizeListType&>(type).list_size() == 0) {
    return true;
  }
  return std::ranges::any_of(
      type.fields(), [](const Field& field) { return has_empty_fixed_lists(*field->type()); });
}

bool is_empty_tensor(const Field& field) {
  return tensor_shape(*field->type()) && has_empty_fixed_lists(*field->type());
}

/// Only a dictionary of strings or bytes is read back as one.
arrow::FieldVector with_readable_dictionaries(arrow::FieldVector fields) {
  for (Field& field : fields) {
    if (field->type()->id() != arrow::Type::DICTIONARY) continue;
    const DataType values = value_type_of(field->type());
    if (!arrow::is_base_binary_like(values->id())) field = field->WithType(values);
  }
  return fields;
}

std::string cannot_write(const Field& field) {
  return "cannot write column \"" + field->name() + "\" as Parquet";
}

class StoppableBuffer final : public arrow::io::BufferOutputStream {
 public:
  StoppableBuffer(int64_t capacity, const std::atomic<bool>& stop)
      : BufferOutputStream(unwrap(arrow::AllocateResizableBuffer(capacity, recycling_pool()))),
        stop_(stop) {}

  using BufferOutputStream::Write;
  arrow::Status Write(const void* data, int64_t size) override {
    return stop_ ? arrow::Status::Cancelled("the write has stopped")
                 : BufferOutputStream::Write(data, size);
  }

 private:
  const std::atomic<bool>& stop_;
};

class ParquetFormat final : public FileFormat {
 public:
  explicit ParquetFormat(ParquetOptions options)
      : options_(std::move(options)), arrow_properties_(arrow_properties(options_)) {
    Builder builder;
    set_options(builder, options_);
    properties_ = builder.build();
    check_levels(options_);
  }

  [[nodiscard]] Schema stored_schema(const Schema& schema) const override {
    arrow::FieldVector fields = with_readable_dictionaries(schema->fields());
    for (Field& field : fields) {
      if (is_empty_tensor(field)) field = ragged_field(field->name(), tensor_element(*field));
      if (has_empty_fixed_lists(*field->type())) {
        throw Error(ErrorKind::kInvalid,
                    cannot_write(field) + ": a list whose fixed size is 0 could not be read back");
      }
      parquet::schema::NodePtr node;
      check(parquet::arrow::FieldToNode(field, *properties_, *arrow_properties_, &node),
            cannot_write(field));
    }
    Schema stored = arrow::schema(std::move(fields), schema->metadata());
    check_sorting(*stored);
    return stored;
  }

  [[nodiscard]] Bytes encode(const Table& rows, const std::atomic<bool>& stop) const override {
    const int64_t bytes = byte_size(*rows);
    Builder builder;
    builder.write_batch_size(values_per_batch(*rows, properties_->data_pagesize()));
    builder.dictionary_pagesize_limit(dictionary_bytes(*rows, bytes));
    spare_huge_values(builder, *rows);
    set_options(builder, options_);
    const auto out = std::make_shared<StoppableBuffer>(
        bytes + (bytes / 8) + (int64_t{1024} * rows->num_columns()), stop);
    const auto writer = unwrap(parquet::arrow::FileWriter::Open(
        *rows->schema(), recycling_pool(), out, builder.build(), arrow_properties_));
    check(writer->NewRowGroup());
    for (int i = 0; i < rows->num_columns(); ++i) {
      check(writer->WriteColumnChunk(rows->column(i)), cannot_write(rows->field(i)));
    }
    check(writer->Close());
    return unwrap(out->Finish());
  }

  [[nodiscard]] std::unique_ptr<PartJoiner> joiner() const override {
    return parquet_joiner(properties_);
  }

  void decode(const std::shared_ptr<arrow::io::RandomAccessFile>& file, const Schema& schema,
              const Emit& emit) const override try {
    auto properties = parquet_arrow_properties();
    properties.set_coerce_int96_timestamp_unit(finest_time_unit(*schema));
    const auto reader = unwrap(parquet::arrow::FileReader::Make(
        recycling_pool(),
        parquet::ParquetFileReader::Open(file, parquet_properties(/*remote=*/false)), properties));
    for (int group = 0; group < reader->num_row_groups(); ++group) {
      Table rows = unwrap(reader->ReadRowGroup(group));
      for (int i = 0; i < schema->num_fields(); ++i) {
        const Field& field = schema->field(i);
        if (!is_empty_tensor(field)) continue;
        const Array none = unwrap(arrow::MakeEmptyArray(tensor_element(*field)));
        const Array tensors = fixed_tensor_array(field->type(), none, rows->num_rows());
        rows = unwrap(rows->SetColumn(i, field, std::make_shared<arrow::ChunkedArray>(tensors)));
      }
      emit({conform(rows, arrow::schema(with_readable_dictionaries(schema->fields())))});
    }
  } catch (const parquet::ParquetException& error) {
    throw Error(ErrorKind::kIo, error.what());
  }

 private:
  void check_sorting(const arrow::Schema& schema) const {
    if (options_.sorting_columns.empty()) return;
    std::shared_ptr<parquet::SchemaDescriptor> leaves;
    check(parquet::arrow::ToParquetSchema(&schema, *properties_, *arrow_properties_, &leaves));
    for (const auto& [column, descending, nulls_first] : options_.sorting_columns) {
      if (column < 0 || column >= leaves->num_columns()) {
        throw Error(ErrorKind::kInvalid, "sorting_columns has the index " + std::to_string(column) +
                                             ", which is no column of the files");
      }
    }
  }

  /// INT96 is read as nanoseconds unless told otherwise, and distant dates then overflow.
  static arrow::TimeUnit::type finest_time_unit(const arrow::Schema& schema) {
    const bool has_nanoseconds = schema.ToString().find("timestamp[ns") != std::string::npos;
    return has_nanoseconds ? arrow::TimeUnit::NANO : arrow::TimeUnit::MICRO;
  }

  ParquetOptions options_;
  std::shared_ptr<parquet::ArrowWriterProperties> arrow_properties_;
  std::shared_ptr<parquet::WriterProperties> properties_;  // those that all parts share
};

}  // namespace

std::shared_ptr<const FileFormat> parquet_format(ParquetOptions options) {
  return std::make_shared<ParquetFormat>(std::move(options));
}

}  // namespace headrace
