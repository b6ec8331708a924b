#include "io/parquet_footer.h"

#include <arrow/type.h>
#include <parquet/arrow/reader.h>
#include <parquet/arrow/schema.h>
#include <parquet/file_reader.h>
#include <parquet/size_statistics.h>
#include <parquet/statistics.h>

#include <algorithm>

#include "block/limits.h"
#include "headrace/error.h"
#include "io/older_arrow.h"
#include "io/parquet_tensors.h"
#include "memory/recycling_pool.h"

namespace headrace {
namespace {

/// A list takes two levels of a Parquet schema.
constexpr int32_t kDeepestSchema = 4 * kDeepestNesting;

void assign_leaves(const parquet::arrow::SchemaField& field, int column,
                   std::vector<int>& columns) {
  if (field.is_leaf()) columns.at(field.column_index) = column;
  for (const auto& child : field.children) assign_leaves(child, column, columns);
}

bool counts_nulls(const parquet::FileMetaData& metadata, const parquet::arrow::SchemaField& field) {
  if (!field.is_leaf()) return !field.children.empty() && counts_nulls(metadata, field.children[0]);
  for (int group = 0; group < metadata.num_row_groups(); ++group) {
    const auto statistics = metadata.RowGroup(group)->ColumnChunk(field.column_index)->statistics();
    if (statistics && statistics->HasNullCount() && statistics->null_count() > 0) return true;
  }
  return false;
}

int64_t value_bytes(const parquet::ColumnDescriptor& leaf) {
  switch (leaf.physical_type()) {
    case parquet::Type::BOOLEAN:
      return 0;
    case parquet::Type::BYTE_ARRAY:
      return sizeof(int32_t);
    case parquet::Type::FIXED_LEN_BYTE_ARRAY:
      return leaf.type_length();
    default:
      return parquet::GetTypeByteSize(leaf.physical_type());
  }
}

}  // namespace

void disarm(parquet::FileMetaData& metadata) {
  // Parquet has no way to set them, but makes them anew, and not const, for each footer.
  if (const auto pairs =
          std::const_pointer_cast<arrow::KeyValueMetadata>(metadata.key_value_metadata())) {
    disarm_ray_types(*pairs);
  }
}

parquet::ReaderProperties parquet_properties(bool remote) {
  parquet::ReaderProperties properties(recycling_pool());
  properties.enable_buffered_stream();
  // Each column has one. Larger pages bypass it.
  properties.set_buffer_size(remote ? 64 << 10 : 16 << 10);
  limit_schema_depth(properties, kDeepestSchema);
  properties.set_page_checksum_verification(true);
  return properties;
}

parquet::ArrowReaderProperties parquet_arrow_properties() {
  parquet::ArrowReaderProperties properties(/*use_threads=*/false);
  properties.set_pre_buffer(false);
  properties.set_arrow_extensions_enabled(true);
  return properties;
}

Footer::Footer(FileEntry file, std::string name, std::shared_ptr<parquet::FileMetaData> metadata)
    : file(std::move(file)), name(std::move(name)), metadata(std::move(metadata)) {
  if (this->metadata->is_encryption_algorithm_set()) {
    throw Error(ErrorKind::kInvalid,
                cannot_read(this->name) + ": its footer says that it is encrypted");
  }
  parquet::arrow::SchemaManifest manifest;
  check(parquet::arrow::SchemaManifest::Make(this->metadata->schema(),
                                             this->metadata->key_value_metadata(),
                                             parquet_arrow_properties(), &manifest),
        cannot_read(this->name));
  take_schema(manifest);
}

Footer::Footer(FileEntry file, std::string name, const parquet::arrow::FileReader& reader)
    : file(std::move(file)), name(std::move(name)), metadata(reader.parquet_reader()->metadata()) {
  take_schema(reader.manifest());
}

void Footer::take_schema(const parquet::arrow::SchemaManifest& manifest) {
  column_of_leaf.resize(metadata->num_columns());
  arrow::FieldVector fields;
  for (const auto& field : manifest.schema_fields) {
    assign_leaves(field, static_cast<int>(fields.size()), column_of_leaf);
    try {
      const bool is_rays = from_ray(field.field, /*has_nulls=*/false) != field.field;
      fields.push_back(is_rays ? from_ray(field.field, counts_nulls(*metadata, field))
                               : field.field);
    } catch (const Error& error) {
      throw Error(error.kind(), cannot_read(name) + ": " + error.what());
    }
  }
  schema = arrow::schema(std::move(fields));
}

std::vector<int> Footer::leaves_of(const arrow::Schema& wanted) const {
  std::vector<int> leaves;
  for (int leaf = 0; leaf < std::ssize(column_of_leaf); ++leaf) {
    if (!wanted.GetAllFieldIndices(schema->field(column_of_leaf[leaf])->name()).empty()) {
      leaves.push_back(leaf);
    }
  }
  return leaves;
}

int64_t Footer::decoded_bytes(int row_group, const std::vector<int>& leaves, int64_t added) const
    try {
  const auto group = metadata->RowGroup(row_group);
  // A damaged footer's figures could overflow an integer.
  double bytes = static_cast<double>(group->num_rows()) * static_cast<double>(added);
  for (const int leaf : leaves) {
    const auto chunk = group->ColumnChunk(leaf);
    const auto sizes = chunk->size_statistics();
    const double values =
        (static_cast<double>(chunk->num_values()) *
         static_cast<double>(value_bytes(*metadata->schema()->Column(leaf)))) +
        static_cast<double>(sizes ? sizes->unencoded_byte_array_data_bytes.value_or(0) : 0);
    bytes += std::max(values, static_cast<double>(chunk->total_uncompressed_size()));
  }
  return static_cast<int64_t>(std::clamp(bytes, 0.0, 1e15));
} catch (const parquet::ParquetException& error) {
  throw Error(ErrorKind::kInvalid, cannot_read(name) + ": " + error.what());
}

bool Footer::knows_size(int row_group, const std::vector<int>& leaves) const {
  const auto group = metadata->RowGroup(row_group);
  return std::ranges::all_of(leaves, [&](int leaf) {
    if (metadata->schema()->Column(leaf)->physical_type() != parquet::Type::BYTE_ARRAY) return true;
    const auto sizes = group->ColumnChunk(leaf)->size_statistics();
    return sizes && sizes->unencoded_byte_array_data_bytes;
  });
}

int64_t Footer::streaming_bytes(int row_group, const std::vector<int>& leaves) const {
  const auto group = metadata->RowGroup(row_group);
  double bytes = 0;
  for (const int leaf : leaves) {
    const auto chunk = group->ColumnChunk(leaf);
    double pages = 0;
    for (const parquet::PageEncodingStats& kind : chunk->encoding_stats()) pages += kind.count;
    const auto size = static_cast<double>(chunk->total_uncompressed_size());
    const double dictionary =
        chunk->has_dictionary_page()
            ? std::min(size, static_cast<double>(chunk->data_page_offset()) -
                                 static_cast<double>(chunk->dictionary_page_offset()))
            : 0;
    // The dictionary is held decoded, and its page is the first to fill the column's buffer.
    bytes += dictionary + std::max(dictionary, pages > 0 ? size / pages : 0);
  }
  return static_cast<int64_t>(std::clamp(bytes, 0.0, 1e15));
}

ByteRange Footer::chunk(int row_group, int leaf) const try {
  const auto column = metadata->RowGroup(row_group)->ColumnChunk(leaf);
  ByteRange range{column->data_page_offset(), column->total_compressed_size()};
  if (column->has_dictionary_page() && column->dictionary_page_offset() > 0) {
    range.offset = std::min(range.offset, column->dictionary_page_offset());
  }
  const bool inside =
      range.offset >= 0 && range.size >= 0 && range.size <= file.size - range.offset;
  return inside ? range : ByteRange{};
} catch (const parquet::ParquetException& error) {
  throw Error(ErrorKind::kInvalid, cannot_read(name) + ": " + error.what());
}

int64_t Footer::rows(int row_group) const try {
  const int64_t rows = metadata->RowGroup(row_group)->num_rows();
  if (rows < 0) throw parquet::ParquetException("a row group has a negative number of rows");
  return rows;
} catch (const parquet::ParquetException& error) {
  throw Error(ErrorKind::kInvalid, cannot_read(name) + ": " + error.what());
}

int Footer::row_groups() const { return metadata->num_row_groups(); }

}  // namespace headrace
