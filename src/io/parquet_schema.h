#pragma once

#include <memory>
#include <string>

#include "io/parquet_files.h"
#include "io/parquet_input.h"

namespace headrace {

/// Follows the schema of the wanted columns from file to file.
class SchemaTracker {
 public:
  /// Looks past the first file only for a named column that it lacks, or to merge all schemas.
  /// It does not use the listing in `input`.
  SchemaTracker(const ParquetInput& input, const std::shared_ptr<const ParquetFiles>& files);

  [[nodiscard]] const Schema& schema() const { return schema_; }

  /// Throws Error if the file conflicts with an earlier one.
  void add(const Footer& footer, const FileEntry& file);

 private:
  /// All the columns that the file gives.
  [[nodiscard]] Schema offered_by(const Footer& footer, const FileEntry& file) const;
  [[nodiscard]] Schema wanted_of(const Footer& footer, const FileEntry& file) const;

  ParquetInput input_;
  Schema declared_;  // null unless the user gave one
  Schema raw_tensors_;
  Schema schema_;
  std::string place_;
};

}  // namespace headrace
