#include "write/file_cutter.h"

#include <arrow/table.h>

#include <algorithm>
#include <cmath>
#include <limits>

#include "block/batch_builder.h"
#include "write/partitions.h"

namespace headrace {
namespace {

constexpr int64_t kNoLimit = std::numeric_limits<int64_t>::max();
constexpr int64_t kPartRows = 1 << 20;
constexpr int64_t kWindowRows = 2 << 20;
/// Beyond this many columns a part grows, so that each column's share stays worth its overhead.
constexpr int64_t kColumnsPerPart = 512;
constexpr int64_t kMostGrowthForWidth = 4;
constexpr int64_t kMostGrowthOnRequest = 8;
/// A file's footer is in memory until its end, and has an entry for each column of each part.
constexpr int64_t kMostFileColumns = 100'000;
constexpr int64_t kColumnOverhead = 512;

/// Hands out a table's rows from the front, taking them to be equally wide.
class Slicer {
 public:
  explicit Slicer(const Table& table) : table_(table), bytes_(byte_size(*table)) {}

  [[nodiscard]] int64_t rows_left() const { return table_->num_rows() - at_; }
  [[nodiscard]] int64_t all_bytes() const { return bytes_; }

  /// Returns up to `rows`, stopping with the one that reaches `bytes`, and their size.
  std::pair<Table, int64_t> take(int64_t rows, int64_t bytes) {
    const double width =
        std::max(static_cast<double>(bytes_) / static_cast<double>(table_->num_rows()), 1.0 / 8);
    const auto fitting = static_cast<int64_t>(std::ceil(static_cast<double>(bytes) / width));
    rows = std::min({rows, rows_left(), std::max<int64_t>(fitting, 1)});
    at_ += rows;
    return {rows == table_->num_rows() ? table_ : table_->Slice(at_ - rows, rows),
            static_cast<int64_t>(std::ceil(static_cast<double>(rows) * width))};
  }

 private:
  const Table& table_;
  int64_t bytes_;
  int64_t at_ = 0;
};

}  // namespace

int64_t FileCutter::part_bytes(int columns) const {
  if (options_.part_rows) return options_.part_bytes * kMostGrowthOnRequest;
  return std::clamp(options_.part_bytes * columns / kColumnsPerPart, options_.part_bytes,
                    options_.part_bytes * kMostGrowthForWidth);
}

void FileCutter::add(const Table& block) {
  if (options_.partition_columns.empty()) return add_to("", block, cuts_at_each_block());
  for (Slicer slicer(block); slicer.rows_left() > 0;) {
    if (window_.rows() >= kWindowRows || window_.bytes() >= options_.part_bytes) {
      split_window(/*is_last=*/false);
    }
    auto [table, bytes] =
        slicer.take(kWindowRows - window_.rows(), options_.part_bytes - window_.bytes());
    window_.add(std::move(table), bytes);
  }
  if (cuts_at_each_block()) finish();
}

void FileCutter::place_rows() {
  if (window_.rows() > 0) split_window(/*is_last=*/false);
}

void FileCutter::finish() {
  if (window_.rows() > 0) split_window(/*is_last=*/true);
  end_all();
}

void FileCutter::split_window(bool is_last) {
  split_by_folder(join_tables(window_.take()), options_.partition_columns,
                  [&](const std::string& name, const Table& rows) { add_to(name, rows, is_last); });
  if (spilled_bytes_ > options_.spilled_bytes) end_all();
}

void FileCutter::add_to(const std::string& name, const Table& table, bool is_last) {
  Folder& folder = folders_[name];
  const int64_t most_bytes = part_bytes(table->num_columns());
  const int64_t most_rows = options_.part_rows.value_or(kPartRows);
  const int64_t most_file_rows = options_.max_file_rows.value_or(kNoLimit);
  for (Slicer slicer(table); slicer.rows_left() > 0;) {
    PendingRows& pending = folder.pending;
    auto [rows, bytes] =
        slicer.take(std::min(most_rows - pending.rows(), most_file_rows - folder.file_rows),
                    most_bytes - pending.bytes());
    folder.file_rows += rows->num_rows();
    folder.file_bytes += bytes;
    const bool has_enough_rows = folder.file_rows >= options_.min_file_rows;
    const bool ends_part =
        pending.rows() + rows->num_rows() >= most_rows || pending.bytes() + bytes >= most_bytes;
    if (ends_part) folder.file_columns += table->num_columns();
    const bool is_full =
        !cuts_at_each_block() && has_enough_rows && folder.file_bytes >= options_.min_file_bytes;
    const bool ends_file = folder.file_rows == most_file_rows ||
                           (has_enough_rows && folder.file_columns >= kMostFileColumns) ||
                           (slicer.rows_left() == 0 && (is_last || is_full));
    const int64_t cost = slicer.all_bytes() + (kColumnOverhead * table->num_columns());
    if (short_files_ != nullptr && !ends_file)
      short_files_->add(name, rows, bytes, cost, ends_part);
    if (ends_part || ends_file) {
      pending.add(std::move(rows), bytes);
      flush(name, folder, ends_file);
    } else {
      hold(folder, rows, bytes, cost);
    }
  }
  if (folder.file_rows == 0) folders_.erase(name);
}

void FileCutter::hold(Folder& folder, const Table& rest, int64_t bytes, int64_t cost) {
  if (options_.partition_columns.empty() || held_bytes_ + cost <= options_.held_bytes) {
    folder.pending.add(rest, bytes);
    folder.held_bytes += cost;
    held_bytes_ += cost;
  } else {
    spilled_bytes_ -= folder.pending.disk_bytes();
    folder.pending.spill(rest, bytes, spill_);
    spilled_bytes_ += folder.pending.disk_bytes();
  }
}

void FileCutter::flush(const std::string& name, Folder& folder, bool ends_file) {
  const bool was_open = std::erase(open_, name) > 0;
  if (!was_open && !ends_file && open_.size() >= options_.open_files) {
    // Its pending rows stay, for its next file.
    Folder& idle = folders_.at(open_.front());
    idle.file_rows = idle.pending.rows();
    idle.file_bytes = idle.pending.bytes();
    idle.file_columns = 0;
    emit_({.folder = open_.front(), .ends_file = true});
    open_.pop_front();
  }
  held_bytes_ -= std::exchange(folder.held_bytes, 0);
  spilled_bytes_ -= folder.pending.disk_bytes();
  const int64_t bytes = folder.pending.bytes();
  if (was_open || folder.pending.rows() > 0) emit_({name, folder.pending.take(), bytes, ends_file});
  if (ends_file) {
    folder = {};
  } else {
    open_.push_back(name);
  }
}

void FileCutter::end_all() {
  for (auto& [name, folder] : folders_) flush(name, folder, /*ends_file=*/true);
  folders_.clear();
}

}  // namespace headrace
