#pragma once

#include <cstdint>
#include <memory>
#include <string>
#include <vector>

#include "block/block.h"
#include "io/file_system.h"
#include "io/range_file.h"

namespace parquet {
class ArrowReaderProperties;
class FileMetaData;
class ReaderProperties;
namespace arrow {
class FileReader;
struct SchemaManifest;
}  // namespace arrow
}  // namespace parquet

namespace headrace {

/// What a Parquet file says of itself.
struct Footer {
  /// Reads the schema out of `metadata`. Throws Error.
  Footer(FileEntry file, std::string name, std::shared_ptr<parquet::FileMetaData> metadata);
  /// For a file whose reader has done that already.
  Footer(FileEntry file, std::string name, const parquet::arrow::FileReader& reader);

  /// The leaf columns that hold those of `wanted`'s columns that the file has.
  [[nodiscard]] std::vector<int> leaves_of(const arrow::Schema& wanted) const;
  /// An estimate of the bytes that some leaves of a row group take in memory, with `added`
  /// bytes for each row.
  [[nodiscard]] int64_t decoded_bytes(int row_group, const std::vector<int>& leaves,
                                      int64_t added) const;
  /// Whether that estimate cannot be far too low, as it can for strings from a dictionary.
  [[nodiscard]] bool knows_size(int row_group, const std::vector<int>& leaves) const;
  /// About what a reader holds while it streams those leaves: a page and the dictionary of each.
  [[nodiscard]] int64_t streaming_bytes(int row_group, const std::vector<int>& leaves) const;
  /// Where a leaf of a row group lies in the file. Empty if the footer points outside it.
  [[nodiscard]] ByteRange chunk(int row_group, int leaf) const;
  [[nodiscard]] int64_t rows(int row_group) const;
  [[nodiscard]] int row_groups() const;

  FileEntry file;
  std::string name;  ///< For messages.
  std::shared_ptr<parquet::FileMetaData> metadata;
  Schema schema;  ///< With Ray's tensors as ours.
  std::vector<int> column_of_leaf;

 private:
  void take_schema(const parquet::arrow::SchemaManifest& manifest);
};

/// Call before Arrow reads a schema out of a footer: see `disarm_ray_types`.
void disarm(parquet::FileMetaData& metadata);

/// The settings under which memory stays bounded, and damage is noticed.
parquet::ReaderProperties parquet_properties(bool remote);
parquet::ArrowReaderProperties parquet_arrow_properties();

/// The opening of every error about a file.
inline std::string cannot_read(const std::string& name) {
  return "cannot read " + name + " as Parquet";
}

}  // namespace headrace
