#include "io/parquet_reader.h"

#include <arrow/array/array_base.h>
#include <arrow/array/data.h>
#include <arrow/io/interfaces.h>
#include <arrow/record_batch.h>
#include <arrow/table.h>
#include <arrow/type_traits.h>
#include <arrow/util/byte_size.h>
#include <parquet/arrow/reader.h>
#include <parquet/arrow/schema.h>
#include <parquet/file_reader.h>

#include <algorithm>
#include <bit>
#include <numeric>

#include "block/batch_builder.h"
#include "block/dense.h"
#include "block/ipc.h"
#include "block/schema.h"
#include "headrace/error.h"
#include "io/labels.h"
#include "io/older_arrow.h"
#include "io/parquet_footer.h"
#include "io/parquet_tensors.h"
#include "io/read_ahead.h"
#include "io/requests.h"
#include "memory/recycling_pool.h"

namespace headrace {
namespace {

/// A footer can understate strings and lists without limit, and the next rows may be far wider than
/// the last. So reads of them start small and stay short, and several make a block.
constexpr int64_t kFirstVariableRows = 64;
constexpr int64_t kMostVariableRows = 4096;
constexpr int64_t kMostGrowth = 16;
constexpr int64_t kLargestCheapDictionaries = 64 << 10;
constexpr int64_t kMostRows = 1 << 24;
constexpr int64_t kLargestWhole = 1 << 30;  // well short of where strings outgrow their offsets
/// Beyond this many columns a block grows, so that each column's share stays worth its overhead.
constexpr int64_t kColumnsPerBlock = 256;

struct Footprint {
  int64_t rows = 0;
  int64_t dictionaries = 0;  // which every block repeats, however few its rows

  void add(const arrow::ArrayData& data) {
    for (const auto& buffer : data.buffers) rows += buffer ? buffer->size() : 0;
    for (const auto& child : data.child_data) add(*child);
    if (data.dictionary) dictionaries += arrow::util::TotalBufferSize(*data.dictionary);
  }
};

bool has_variable_width(const std::shared_ptr<arrow::Field>& field) {
  return !arrow::is_fixed_width(field->type()->id()) && !dense_width(*field->type());
}

/// Turns what the files give into blocks that respect the task's runs.
class BlockCutter {
 public:
  BlockCutter(const ParquetTask& task, int64_t block_bytes, const Emit& emit)
      : runs_(task.runs), skip_(task.skipped_rows), block_bytes_(block_bytes), emit_(emit) {}

  [[nodiscard]] bool done() const { return run_ == runs_.size(); }
  [[nodiscard]] int64_t block_bytes() const { return block_bytes_; }
  [[nodiscard]] int64_t rows_that_fit(double row_bytes) const {
    const double rows = (static_cast<double>(block_bytes_) - bytes_) / std::max(row_bytes, 1.0);
    const auto fitting = std::clamp<int64_t>(static_cast<int64_t>(rows), 1, kMostRows);
    // Batch sizes are mostly powers of two, and a batch inside one block needs no copy.
    const auto step = static_cast<int64_t>(std::bit_floor<uint64_t>((fitting / 4) + 1));
    return (fitting + (step / 2)) / step * step;
  }

  /// Keeps blocks from being smaller than what each repeats.
  void make_worth(int64_t repeated_bytes) { block_bytes_ = std::max(block_bytes_, repeated_bytes); }

  void add(const Table& table, double row_bytes) {
    const bool too_large = row_bytes * static_cast<double>(table->num_rows()) >
                           2.0 * static_cast<double>(block_bytes_);
    int64_t at = std::min(skip_, table->num_rows());
    offered_ += table->num_rows();
    skip_ -= at;
    while (at < table->num_rows() && !done()) {
      const int64_t rows = std::min({table->num_rows() - at, runs_[run_] - rows_of_run_,
                                     too_large ? rows_that_fit(row_bytes) : kMostRows});
      pieces_.push_back(rows == table->num_rows() ? table : table->Slice(at, rows));
      at += rows;
      bytes_ += static_cast<double>(rows) * row_bytes;
      advance(rows);
      if (rows_of_run_ == 0 || bytes_ >= 0.75 * static_cast<double>(block_bytes_)) emit_block();
    }
  }

  /// Emits what it has, and does without the rows before `end`, counted from the task's first file.
  void give_up_until(int64_t end) {
    if (!pieces_.empty()) emit_block();
    int64_t lost = end - std::exchange(offered_, end);
    const int64_t unwanted = std::min(skip_, lost);
    skip_ -= unwanted;
    for (lost -= unwanted; lost > 0 && !done();) {
      const int64_t rows = std::min(lost, runs_[run_] - rows_of_run_);
      lost -= rows;
      advance(rows);
    }
  }

 private:
  void advance(int64_t rows) {
    rows_of_run_ += rows;
    if (rows_of_run_ < runs_[run_]) return;
    ++run_;
    rows_of_run_ = 0;
  }

  void emit_block() {
    Table block = pieces_.size() == 1 ? pieces_.front() : join_tables(pieces_);
    pieces_.clear();
    bytes_ = 0;
    emit_({std::move(block)});
  }

  const std::vector<int64_t>& runs_;
  int64_t skip_;
  int64_t block_bytes_;
  const Emit& emit_;
  int64_t offered_ = 0;
  size_t run_ = 0;
  int64_t rows_of_run_ = 0;
  std::vector<Table> pieces_;
  double bytes_ = 0;
};

/// Opens a task's files one after another, so that remote bytes come through its room.
class Opener {
 public:
  Opener(const FileSystem& storage, Room room) : storage_(storage), room_(std::move(room)) {}

  [[nodiscard]] bool is_remote() const { return storage_.is_remote(); }

  /// Call after each file, whether or not it was opened.
  void pass(const ParquetTask::File& file) {
    if (!room_.fetched) return;
    for (const ByteRange range : file.remote) room_.bytes = room_.bytes.subspan(range.size);
  }

  /// The file before must have been dropped.
  std::shared_ptr<arrow::io::RandomAccessFile> open(
      const ParquetTask::File& file, const std::string& name,
      const std::shared_ptr<parquet::FileMetaData>& metadata, const arrow::Schema& wanted) {
    auto input = storage_.open(file.entry);
    if (room_.bytes.empty()) return input;
    ReadRange remote = reader_of(std::move(input), name);
    if (room_.fetched) {
      return range_file(file.entry.size, read_fetched(std::move(remote), file.remote, room_.bytes));
    }
    const Footer footer(file.entry, name, metadata);
    std::vector<Lane> lanes;
    for (const int leaf : footer.leaves_of(wanted)) {
      Lane& lane = lanes.emplace_back();
      for (int group = 0; group < footer.row_groups(); ++group) {
        lane.push_back(footer.chunk(group, leaf));
      }
    }
    return range_file(file.entry.size, read_ahead(std::move(remote), lanes, room_.bytes, lend()));
  }

 private:
  /// Waits for the last borrower's requests, which may still be writing to the room.
  std::shared_ptr<const void> lend() {
    if (returned_.valid()) await(returned_);
    auto loan = std::make_shared<std::promise<void>>();
    returned_ = loan->get_future();
    return {loan.get(), [loan, owner = room_.owner](const void* /*unused*/) { loan->set_value(); }};
  }

  const FileSystem& storage_;
  Room room_;
  std::future<void> returned_;
};

/// Reads one column after another, to its end. Each one's pages and dictionary are then used while
/// they are in the cache, and the next reuses their memory.
std::unique_ptr<arrow::RecordBatchReader> read_by_columns(parquet::arrow::FileReader& reader,
                                                          const Footer& footer,
                                                          const std::vector<int>& leaves,
                                                          int64_t rows) {
  const std::string context = cannot_read(footer.name);
  arrow::FieldVector fields;
  arrow::ChunkedArrayVector columns;
  for (int last = -1; const int leaf : leaves) {
    const int index = footer.column_of_leaf[leaf];
    if (std::exchange(last, index) == index) continue;
    std::unique_ptr<parquet::arrow::ColumnReader> column;
    check(reader.GetColumn(index, &column), context);
    check(column->NextBatch(rows, &columns.emplace_back()), context);
    fields.push_back(reader.manifest().schema_fields[index].field);
  }
  const Table table = arrow::Table::Make(arrow::schema(std::move(fields)), columns, rows);
  check(table->Validate(), context);
  return std::make_unique<arrow::TableBatchReader>(table);
}

/// Gives a file's rows the task's schema.
Table finished(const arrow::RecordBatch& batch, const FileEntry& file, const Schema& schema,
               const arrow::Schema& raw_tensors) {
  Table table =
      arrow::Table::Make(batch.schema()->RemoveMetadata(), batch.columns(), batch.num_rows());
  table = conform(add_labels(with_raw_tensors(from_ray(table), raw_tensors), file), schema);
  for (int index = 0; index < schema->num_fields(); ++index) {
    if (!schema->field(index)->nullable() && table->column(index)->null_count() > 0) {
      throw Error(ErrorKind::kSchema, "column \"" + schema->field(index)->name() +
                                          "\" has nulls, which its schema does not allow");
    }
  }
  return table;
}

void read_file(Opener& opener, const ParquetTask::File& file, const std::string& name,
               const Schema& schema, const arrow::Schema& raw_tensors, BlockCutter& cutter) try {
  const std::string context = cannot_read(name);
  const auto metadata =
      parse_metadata<parquet::FileMetaData>(file.footer, parquet_properties(opener.is_remote()));
  disarm(*metadata);
  const auto reader =
      unwrap(parquet::arrow::FileReader::Make(
                 recycling_pool(),
                 parquet::ParquetFileReader::Open(opener.open(file, name, metadata, *schema),
                                                  parquet_properties(opener.is_remote()), metadata),
                 parquet_arrow_properties()),
             context);
  const Footer footer(file.entry, name, *reader);
  const std::vector<int> leaves = footer.leaves_of(*schema);
  std::vector<int> row_groups(footer.row_groups());
  std::iota(row_groups.begin(), row_groups.end(), 0);

  const int64_t added = label_bytes(file.entry);
  int64_t rows_left = 0;
  double file_bytes = 0;
  for (const int group : row_groups) {
    rows_left += footer.rows(group);
    file_bytes += static_cast<double>(footer.decoded_bytes(group, leaves, added));
  }
  const auto fits_in = [&](int64_t bytes) { return file_bytes <= static_cast<double>(bytes); };
  // A small or a very wide row group takes no more memory whole than streamed.
  const bool whole =
      !leaves.empty() &&
      (fits_in(cutter.block_bytes()) ||
       (fits_in(kLargestWhole) && fits_in(footer.streaming_bytes(0, leaves)))) &&
      std::ranges::all_of(row_groups, [&](int group) { return footer.knows_size(group, leaves); });
  const double mean_row_bytes = file_bytes / static_cast<double>(std::max<int64_t>(rows_left, 1));
  const bool variable = std::ranges::any_of(leaves, [&](int leaf) {
    return has_variable_width(footer.schema->field(footer.column_of_leaf[leaf]));
  });
  int64_t rows =
      std::min(cutter.rows_that_fit(mean_row_bytes), variable ? kFirstVariableRows : kMostRows);
  reader->set_batch_size(rows);
  const auto batches = whole ? read_by_columns(*reader, footer, leaves, rows_left)
                             : unwrap(reader->GetRecordBatchReader(row_groups, leaves), context);
  while (rows_left > 0 && !cutter.done()) {
    const auto batch = unwrap(batches->Next(), context);
    if (!batch || batch->num_rows() == 0) {
      throw Error(ErrorKind::kInvalid, context + ": it has fewer rows than its footer says");
    }
    check(batch->Validate(), context);
    rows_left -= batch->num_rows();
    Footprint size;
    for (const auto& column : batch->column_data()) size.add(*column);
    const double row_bytes =
        (static_cast<double>(size.rows) / static_cast<double>(batch->num_rows())) +
        static_cast<double>(added);
    cutter.make_worth(size.dictionaries);
    // Arrow's reader does not check a dictionary's indices.
    if (size.dictionaries > 0) check(batch->ValidateFull(), context);
    Table table;
    try {
      table = finished(*batch, file.entry, schema, raw_tensors);
    } catch (const Error& error) {
      throw Error(error.kind(), context + ": " + error.what());
    }
    cutter.add(table, row_bytes);
    // Each read copies the dictionaries anew, so large ones rule out short reads.
    const bool cautious = variable && size.dictionaries < kLargestCheapDictionaries;
    rows = cautious ? std::min({cutter.rows_that_fit(std::max(row_bytes, mean_row_bytes)),
                                rows * kMostGrowth, kMostVariableRows})
                    : cutter.rows_that_fit(row_bytes);
    reader->set_batch_size(rows);
  }
} catch (const parquet::ParquetException& error) {
  throw Error(ErrorKind::kInvalid, cannot_read(name) + ": " + error.what());
}

}  // namespace

void read_parquet_task(const FileSystem& storage, const ParquetTask& task, const Room& room,
                       const Emit& emit, const Unreadable& unreadable) {
  for (const ParquetTask::Lost& file : task.lost) {
    unreadable(Error(file.kind, file.message), [] {});
  }
  if (task.files.empty()) return;
  const Schema schema = decode_schema(task.schema);
  const Schema raw_tensors =
      task.raw_tensors ? decode_schema(*task.raw_tensors) : arrow::schema({});
  const int64_t columns = std::max<int64_t>(schema->num_fields(), kColumnsPerBlock);
  BlockCutter cutter(task, task.block_bytes * columns / kColumnsPerBlock, emit);
  Opener opener(storage, room);
  for (int64_t end = 0; const ParquetTask::File& file : task.files) {
    end += file.rows;
    try {
      read_file(opener, file, storage.name_of(file.entry.path), schema, *raw_tensors, cutter);
    } catch (const Error& error) {
      unreadable(error, [&] { cutter.give_up_until(end); });
    }
    opener.pass(file);
  }
}

}  // namespace headrace
