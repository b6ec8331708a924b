#pragma once

#include <cstdint>
#include <functional>
#include <limits>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <tuple>
#include <variant>
#include <vector>

#include "block/block.h"
#include "block/seed.h"
#include "headrace/error.h"
#include "io/parquet_input.h"
#include "io/range_file.h"
#include "io/text_input.h"
#include "io/whole_files_input.h"

namespace headrace {

inline constexpr int64_t kDefaultBlockBytes = 4 << 20;
/// A small input is still cut into about this many, so that a slow function runs on every core.
inline constexpr int64_t kFewestBlocks = 32;
/// The first batch waits for all the files of the first task, so it has at most this many. Each
/// later task may have this many more.
inline constexpr int64_t kFirstTaskFiles = 16;
/// The rows of a source, or of a task, that only reading can count.
inline constexpr int64_t kUnknownRows = std::numeric_limits<int64_t>::max();

/// The integers below `rows`: as column "id", or each filling a tensor in column "data".
struct RangeInput {
  int64_t rows = 0;
  std::optional<std::vector<int64_t>> shape;
  /// If not 0, every block but the last has exactly this many rows.
  int64_t block_rows = 0;
  static auto fields(auto& s) { return std::tie(s.rows, s.shape, s.block_rows); }
};

/// A source as plain data, which can cross processes.
struct SourceSpec {
  std::variant<RangeInput, ParquetInput, WholeFilesInput, TextInput> input;
  /// If not 0, the rows are cut into this many equal parts, and no block spans two of them.
  int64_t parts = 0;
  FileSystemSpec file_system;
  /// A file whose metadata cannot be read is then left out, and reported by a task in its place.
  bool skips_unreadable = false;
  std::vector<ErrorKind> retried_errors;  ///< Those of a read after which its task is tried again.
  std::optional<Seed> file_shuffle;
  static auto fields(auto& s) {
    return std::tie(s.input, s.parts, s.file_system, s.skips_unreadable, s.retried_errors,
                    s.file_shuffle);
  }
};

/// Bytes of a remote file.
struct RemoteRange {
  FileEntry file;
  ByteRange range;
  static auto fields(auto& s) { return std::tie(s.file, s.range); }
};

/// A run of a source's rows that one worker reads.
struct SourceTask {
  std::string descriptor;  ///< All that `Source::read` needs; only the source understands it.
  int64_t rows = 0;
  std::vector<RemoteRange> remote;  ///< What it will read, which may be fetched for it.
  int64_t lanes = 0;                ///< How many places of a remote file it reads side by side.
  static auto fields(auto& s) { return std::tie(s.descriptor, s.rows, s.remote, s.lanes); }
};

/// Memory on the budget that a task is lent for its remote bytes. It may be empty.
struct Room {
  std::span<uint8_t> bytes;
  /// Whether it holds all the task's `remote` ranges, end to end. If not, it is for reading ahead.
  bool fetched = false;
  std::shared_ptr<const void> owner;
};

/// Told of an error in reading a file. If it returns, the source goes on without the file's rest.
/// It calls `flush`, which emits the rows before the error, unless the task is to be tried again.
using Unreadable = std::function<void(const Error&, const std::function<void()>& flush)>;

/// Whether an error is a file's own, so that other files may still be read.
bool is_unreadable(const Error& error);

/// Gives a source's tasks in order, finding them as it goes.
class TaskFeed {
 public:
  virtual ~TaskFeed() = default;
  /// Returns nothing at the end. It may wait for I/O, and throws Error at the place of a bad file.
  virtual std::optional<SourceTask> next() = 0;
};

/// Where a stream's rows come from. Its tasks and blocks depend only on the data and the spec,
/// never on cores, budget or timing. Thread-safe; every method may wait for I/O.
class Source {
 public:
  struct Size {
    int64_t rows = 0;
    int64_t bytes = 0;  ///< An estimate of the size in memory.
  };
  /// Estimates, from as little metadata as possible.
  struct Layout {
    int64_t tasks = 0;
    int64_t blocks_per_task = 0;
    static auto fields(auto& s) { return std::tie(s.tasks, s.blocks_per_task); }
  };

  virtual ~Source() = default;

  /// That of the first rows; later ones may widen it.
  [[nodiscard]] virtual Schema schema() const = 0;
  [[nodiscard]] virtual Size size() const = 0;
  [[nodiscard]] virtual Layout layout() const = 0;
  [[nodiscard]] virtual std::unique_ptr<TaskFeed> tasks() const = 0;
  virtual void read(const std::string& descriptor, const Room& room, const Emit& emit,
                    const Unreadable& unreadable) const = 0;
  /// Names what a task reads, for messages; empty if it is no file.
  [[nodiscard]] virtual std::string describe(const std::string& descriptor) const = 0;
};

/// It waits for nothing.
std::unique_ptr<Source> open_source(const SourceSpec& spec, int64_t block_bytes);

/// Null for a source that reads no files.
Listing* listing_of(SourceSpec& spec);

/// Whether its size, and each of its tasks, has a count of rows. If not, all are `kUnknownRows`.
bool knows_rows(const SourceSpec& spec);

/// Puts the files in the order that an epoch reads them in.
SourceSpec for_epoch(SourceSpec spec, Epoch epoch);

/// Drops what `Source::read` does not need, so that it is not sent to each worker.
SourceSpec for_readers(SourceSpec spec);

constexpr int64_t divide_up(int64_t a, int64_t b) { return (a / b) + (a % b == 0 ? 0 : 1); }

/// `count * times / per`, as an estimate that cannot overflow.
constexpr int64_t scaled(int64_t count, int64_t times, int64_t per) {
  const double exact =
      static_cast<double>(count) * static_cast<double>(times) / static_cast<double>(per);
  return exact < 0x1p62 ? static_cast<int64_t>(exact) : int64_t{1} << 62;
}

/// Where part `index` starts when `rows` are cut into `parts` that differ by at most one row.
constexpr int64_t part_start(int64_t rows, int64_t parts, int64_t index) {
  return (index * (rows / parts)) + (index < rows % parts ? index : rows % parts);
}

}  // namespace headrace
