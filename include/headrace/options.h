#pragma once

#include <cstdint>
#include <initializer_list>
#include <optional>
#include <string>
#include <utility>
#include <vector>

// The optional arguments of Dataset's methods, under the names that they have in Python.

namespace headrace::data {

struct DataContext {
  /// The bytes in a source's blocks.
  int64_t target_max_block_size = 4 << 20;
  /// Without it, blocks may pass a slow one, and iterators have no positions.
  bool preserve_order = true;
};

struct MapOptions {
  /// Exact, but for the last batch. Without one, each block is a batch.
  std::optional<int64_t> batch_size{};
  /// The most threads that call the function. By default, one for each core.
  std::optional<int> concurrency{};
  /// What errors and statistics call the function.
  std::string name = "function";
};

/// What an equal split does with its last rows, when they are fewer than its consumers.
enum class Remainder : uint8_t {
  kDrop,
  kKeep,  ///< The first ranks get one each.
  kPad,   ///< Likewise, and the other ranks each get one of them too.
};

struct SplitOptions {
  /// With it each consumer gets `rows / n`, the same ones on every run. Without, blocks go to
  /// whoever asks, and no row is dropped.
  bool equal = false;
  /// These two need `equal`. By default the remainder is dropped.
  std::optional<Remainder> remainder{};
  /// The kth batches of `global_batch_size / n` rows together have the same rows for every n.
  std::optional<int64_t> global_batch_size{};
  /// The state of every iterator of an earlier split, of any size. This one begins with the rows
  /// that none of them had received.
  std::vector<std::string> resume_from{};
};

struct RandomOptions {
  /// Without one, each run has its own draws.
  std::optional<uint64_t> seed{};
  /// Whether each epoch draws anew, as it always does without a seed.
  bool reseed_after_execution = false;
};

struct ShuffleOptions {
  /// Each epoch has its own order, which a seed repeats on every run.
  std::optional<uint64_t> seed{};
  int64_t window_bytes = 128 << 20;
};

/// One name, or a list of them.
struct Names {
  Names(const char* name) : all{name} {}         // NOLINT(*-explicit-*)
  Names(const std::string& name) : all{name} {}  // NOLINT(*-explicit-*)
  Names(std::initializer_list<std::string> names) : all(names) {}
  Names(std::vector<std::string> names) : all(std::move(names)) {}  // NOLINT(*-explicit-*)

  std::vector<std::string> all;
};

struct SortOptions {
  /// One for all the keys, or one for each.
  std::vector<bool> descending{false};
};

enum class SaveMode : uint8_t {
  kAppend,
  kOverwrite,  ///< The old files go once all the new ones are whole.
  kError,      ///< Throws InvalidError if the path exists.
  kIgnore,     ///< Writes nothing if it does.
};

struct WriteOptions {
  SaveMode mode = SaveMode::kAppend;
  /// Each makes a level of folders, named `column=value`.
  std::vector<std::string> partition_cols{};
  /// Without these, a file has about 128 MiB of rows.
  std::optional<int64_t> min_rows_per_file{};
  std::optional<int64_t> max_rows_per_file{};
  /// For Parquet one of its codecs, by default "snappy". For CSV and JSON "gzip", "bz2", "lz4" or
  /// "zstd", by default none.
  std::optional<std::string> compression{};
  /// Only for Parquet. By default a row group has about 16 MiB.
  std::optional<int64_t> row_group_size{};
};

}  // namespace headrace::data
