#pragma once

#include <concepts>
#include <cstdint>
#include <filesystem>
#include <initializer_list>
#include <optional>
#include <string>
#include <vector>

#include "headrace/dataset.h"

// The sources. A reader lists its files at once, and so throws NotFoundError itself. It reads them
// in each pass.

namespace headrace::data {

/// Files and folders, all local or all `s3://[anonymous@]bucket/key`. S3's endpoint, region and
/// credentials come from the usual `AWS_` variables and files.
struct Paths {
  template <std::convertible_to<std::filesystem::path> Path>
  Paths(const Path& path) : all{std::filesystem::path(path).string()} {}  // NOLINT(*-explicit-*)
  Paths(std::initializer_list<std::string> paths) : all(paths) {}
  Paths(std::vector<std::string> paths) : all(std::move(paths)) {}  // NOLINT(*-explicit-*)

  std::vector<std::string> all;
};

struct FileOptions {
  /// Under a folder, other files are skipped. By default "parquet" for Parquet, "json" and "jsonl"
  /// for JSON, and otherwise any. Names that start with `_` or `.` are always skipped.
  std::optional<std::vector<std::string>> file_extensions{};
  /// Whether folders named `key=value` give columns of strings. By default, for Parquet, CSV and
  /// JSON.
  std::optional<bool> hive_partitioning{};
  /// Adds the column "path".
  bool include_paths = false;
  bool ignore_missing_paths = false;
  /// With it, the files are read in a random order.
  std::optional<RandomOptions> shuffle{};
  /// The most threads that read. By default, one for each core.
  std::optional<int> concurrency{};
  std::optional<int64_t> override_num_blocks{};
};

struct ParquetOptions {
  /// By default, all.
  std::vector<std::string> columns{};
  /// Whether the first rows already have the columns of all the files, which reads every footer.
  bool merge_schema = false;
  FileOptions files{};
};

struct CsvOptions {
  /// By default a file's first rows tell whether it has commas, semicolons, tabs or bars.
  std::optional<char> delimiter{};
  /// For files that have no header.
  std::vector<std::string> column_names{};
  /// The types of some columns. The others' come from the first rows of several files.
  std::shared_ptr<arrow::Schema> column_types{};
  /// As iconv names it. By default UTF-8, or what a byte order mark says.
  std::string encoding{};
  FileOptions files{};
};

struct RangeOptions {
  std::optional<int64_t> override_num_blocks{};
};

/// The integers from 0 up to `n`, in a column "id".
[[nodiscard]] HEADRACE_API Dataset range(int64_t n, const RangeOptions& options = {});
/// `n` tensors of int64_t in a column "data", each filled with its row's number.
[[nodiscard]] HEADRACE_API Dataset range_tensor(int64_t n, const std::vector<int64_t>& shape = {1},
                                                const RangeOptions& options = {});
/// A copy of your rows, which is outside the budget. A table is cut into blocks at once, by the
/// context that is given here, and batches are not cut.
[[nodiscard]] HEADRACE_API Dataset from_arrow(const std::shared_ptr<arrow::Table>& table,
                                              const DataContext& context = {});
[[nodiscard]] HEADRACE_API Dataset from_blocks(const std::vector<Batch>& blocks);

[[nodiscard]] HEADRACE_API Dataset read_parquet(const Paths& paths,
                                                const ParquetOptions& options = {});
/// These four decompress a file whose extension names a codec.
[[nodiscard]] HEADRACE_API Dataset read_csv(const Paths& paths, const CsvOptions& options = {});
/// A row of each object. A file is a series of them, or one array of them.
[[nodiscard]] HEADRACE_API Dataset read_json(const Paths& paths, const FileOptions& options = {});
/// A row of each line that is not empty, in a column "text".
[[nodiscard]] HEADRACE_API Dataset read_text(const Paths& paths, const FileOptions& options = {});
/// A row of each file, in a column "bytes".
[[nodiscard]] HEADRACE_API Dataset read_binary_files(const Paths& paths,
                                                     const FileOptions& options = {});

}  // namespace headrace::data
