#include "io/parquet_footer.h"

#include <arrow/io/interfaces.h>
#include <arrow/type.h>
#include <arrow/util/endian.h>
#include <arrow/util/ubsan.h>
#include <parquet/arrow/reader.h>
#include <parquet/arrow/schema.h>
#include <parquet/file_reader.h>
#include <parquet/size_statistics.h>
#include <parquet/statistics.h>

#include <algorithm>
#include <array>
#include <chrono>
#include <cstring>
#include <mutex>
#include <unordered_map>

#include "block/limits.h"
#include "headrace/error.h"
#include "io/older_arrow.h"
#include "io/parquet_tensors.h"
#include "io/source.h"
#include "memory/recycling_pool.h"
#include "os/fork.h"

namespace headrace {
namespace {

constexpr size_t kMostFootersAhead = 64;
constexpr size_t kRemoteGrowth = 16;
/// Parsed, it takes about ten times as much.
constexpr int64_t kLargestFooter = 512 << 20;
/// A list takes two levels of a Parquet schema.
constexpr int32_t kDeepestSchema = 4 * kDeepestNesting;

/// Keeps the newest footers, up to a size.
class FooterCache {
 public:
  std::shared_ptr<const Footer> find(const std::string& key) {
    const std::scoped_lock lock(mutex_);
    const auto found = footers_.find(key);
    return found == footers_.end() ? nullptr : found->second;
  }

  void insert(const std::string& key, const std::shared_ptr<const Footer>& footer) {
    std::vector<std::shared_ptr<const Footer>> evicted;  // destroyed outside the lock
    const std::scoped_lock lock(mutex_);
    if (!footers_.emplace(key, footer).second) return;
    order_.push_back(key);
    bytes_ += footer->metadata->size();
    while (bytes_ > kEncodedBytes && order_.size() > 1) {
      evicted.push_back(std::move(footers_.extract(order_.front()).mapped()));
      bytes_ -= evicted.back()->metadata->size();
      order_.pop_front();
    }
  }

 private:
  static constexpr int64_t kEncodedBytes = 8 << 20;  // about a tenth of their parsed size

  std::mutex& mutex_ = new_fork_safe_mutex();  // guards everything below
  std::unordered_map<std::string, std::shared_ptr<const Footer>> footers_;
  std::deque<std::string> order_;
  int64_t bytes_ = 0;
};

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

/// Arrow would read all that the file's last bytes claim before it looked at any of it.
void check_footer_size(const std::shared_ptr<arrow::io::RandomAccessFile>& input, int64_t file_size,
                       const std::string& name) {
  if (file_size <= kLargestFooter) return;
  std::array<uint8_t, 8> tail{};
  reader_of(input, name)(file_size - std::ssize(tail), tail);
  const auto size =
      arrow::bit_util::FromLittleEndian(arrow::util::SafeLoadAs<uint32_t>(tail.data()));
  if (size > kLargestFooter && std::memcmp(&tail[4], "PAR1", 4) == 0) {
    throw Error(ErrorKind::kInvalid,
                cannot_read(name) + ": its footer claims " + std::to_string(size >> 20U) +
                    " MiB, beyond the limit of " + std::to_string(kLargestFooter >> 20U));
  }
}

std::shared_ptr<const Footer> parse_footer(const FileSystem& storage, const FileEntry& file,
                                           const std::string& name) try {
  const auto input = storage.open(file);
  check_footer_size(input, file.size, name);
  const auto reader =
      parquet::ParquetFileReader::Open(input, parquet_properties(storage.is_remote()));
  disarm(*reader->metadata());
  return std::make_shared<const Footer>(file, name, reader->metadata());
} catch (const parquet::ParquetException& error) {
  throw Error(ErrorKind::kInvalid, cannot_read(name) + ": " + error.what());
}

std::shared_ptr<const Footer> read_footer(const ParquetFiles& files, size_t index) {
  static auto& cache = *new FooterCache;
  FileEntry file = files.listing.files[index];
  file.labels.clear();
  const std::string name = files.name_of(index);
  std::string version = files.listing.id;
  bool settled = true;
  if (!files.storage->is_remote()) {
    const std::optional<FileEntry> now = files.storage->find(file.path);
    if (!now) throw Error(ErrorKind::kNotFound, "no such file: " + name);
    file = *now;
    version = std::to_string(file.size) + " " + std::to_string(file.modified);
    // File times are coarse: a file written just now could change again and keep its key.
    settled = std::chrono::system_clock::now().time_since_epoch() -
                  std::chrono::nanoseconds(file.modified) >
              std::chrono::milliseconds(50);
  }
  const std::string key = version + " " + file.path;
  if (auto cached = cache.find(key)) return cached;
  std::shared_ptr<const Footer> footer;
  try {
    footer = parse_footer(*files.storage, file, name);
  } catch (const Error& error) {
    // It may have been replaced since it was listed. One that has shrunk is cut off instead.
    if (error.kind() != ErrorKind::kInvalid) throw;
    const std::optional<FileEntry> now = files.storage->find(file.path);
    if (!now || now->size == file.size) throw;
    footer = parse_footer(*files.storage, *now, name);
  }
  if (settled) cache.insert(key, footer);
  return footer;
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

std::future<std::shared_ptr<const Footer>> start_footer(Requests& requests,
                                                        std::shared_ptr<const ParquetFiles> files,
                                                        size_t index) {
  if (!files->storage->is_remote() && index == 0) {
    // Often the only one that is wanted, and not worth a thread.
    return std::async(std::launch::deferred, [files] { return read_footer(*files, 0); });
  }
  return requests.start([files = std::move(files), index] { return read_footer(*files, index); });
}

std::shared_ptr<const Footer> FooterStream::next() {
  while (given_ < files_->size()) {
    try {
      std::shared_ptr<const Footer> footer = read_next();
      any_good_ = true;
      return footer;
    } catch (const Error& error) {
      const bool all_bad = !any_good_ && given_ == files_->size();
      if (!files_->skips_unreadable || !is_unreadable(error) || all_bad) throw;
      skipped_.push_back(error);
    }
  }
  return nullptr;
}

std::shared_ptr<const Footer> FooterStream::read_next() {
  const size_t growth = files_->storage->is_remote() ? kRemoteGrowth : 1;
  const size_t wanted =
      std::min({(given_ * growth) + 1, kMostFootersAhead, files_->size() - given_});
  while (ahead_.size() < wanted) {
    ahead_.push_back(start_footer(requests_, files_, given_ + ahead_.size()));
  }
  auto footer = std::move(ahead_.front());
  ahead_.pop_front();
  return await(footer, files_->name_of(given_++));
}

}  // namespace headrace
