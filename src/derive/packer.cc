#include "derive/packer.h"

#include <arrow/array/array_primitive.h>
#include <arrow/compute/cast.h>
#include <arrow/table.h>

#include <algorithm>
#include <cmath>
#include <limits>

#include "block/gather.h"
#include "block/kernels.h"
#include "block/row_keys.h"
#include "block/row_sizes.h"
#include "block/schema.h"
#include "headrace/error.h"
#include "io/source.h"

namespace headrace {
namespace {

constexpr int64_t kSmallestPackedBytes = 1024;

/// How many boundaries each row's value has reached. A missing one is beyond them all.
std::vector<int64_t> ranges_of(const Table& table, const Cut& cut, const std::string& place) {
  const int index = column_indices(*table->schema(), cut.together, place).front();
  const Array column = only_chunk(*table->column(index));
  if (!arrow::is_numeric(column->type_id()) && !arrow::is_decimal(column->type_id())) {
    throw Error(ErrorKind::kInvalid, "boundaries need a column of numbers, but \"" +
                                         cut.together.front() + "\" is " +
                                         column->type()->ToString());
  }
  const Array doubles = unwrap(arrow::compute::Cast(
      *column, arrow::float64(), arrow::compute::CastOptions::Unsafe(), kernels()));
  const auto& values = static_cast<const arrow::DoubleArray&>(*doubles);
  std::vector<int64_t> ranges(values.length(), std::ssize(cut.boundaries));
  for (int64_t row = 0; row < values.length(); ++row) {
    if (values.IsNull(row) || std::isnan(values.Value(row))) continue;
    ranges[row] =
        std::ranges::upper_bound(cut.boundaries, values.Value(row)) - cut.boundaries.begin();
  }
  return ranges;
}

}  // namespace

int64_t rows_left_in_part(int64_t rows, int64_t parts, int64_t position, int64_t& part) {
  while (part < std::min(parts, rows) && part_start(rows, parts, part) <= position) ++part;
  const int64_t end = part_start(rows, parts, part);
  return end < rows ? end - position : std::numeric_limits<int64_t>::max();
}

void Totals::add(const Table& block) {
  rows += block->num_rows();
  bytes += byte_size(*block);
}

Packer::Packer(Cut cut, Totals totals, const Workshop& workshop, Emit emit, int64_t first_row)
    : cut_(std::move(cut)),
      totals_(totals),
      block_bytes_(std::min(workshop.block_bytes,
                            std::max(totals.bytes / kFewestBlocks, kSmallestPackedBytes))),
      place_(workshop.input_name()),
      emit_(std::move(emit)),
      position_(first_row) {
  start_block();
}

void Packer::start_block() {
  if (!cut_.boundaries.empty()) {
    room_ = 1;
  } else if (cut_.parts == 0) {
    room_ = cut_.rows > 0 ? cut_.rows : block_bytes_;
  } else {
    room_ = rows_left_in_part(totals_.rows, cut_.parts, position_, part_);
  }
}

std::vector<bool> Packer::breaks_in(const Table& table) {
  if (cut_.together.empty()) return {};
  std::vector<bool> breaks(table->num_rows());
  const auto mark = [&](const auto& keys, const auto& as_text) {
    breaks[0] = as_text(keys[0]) != last_key_;
    for (int64_t row = 1; row < table->num_rows(); ++row) breaks[row] = keys[row] != keys[row - 1];
    last_key_ = as_text(keys[table->num_rows() - 1]);
  };
  if (cut_.boundaries.empty()) {
    mark(RowKeys(*table, ascending(cut_.together), place_), std::identity());
  } else {
    mark(ranges_of(table, cut_, place_), [](int64_t range) { return std::to_string(range); });
  }
  return breaks;
}

void Packer::add(const Table& table) {
  const int64_t rows = table->num_rows();
  if (rows == 0) return;
  const std::vector<bool> breaks = breaks_in(table);
  std::optional<RowSizes> sizes;
  if (cut_.rows == 0 && cut_.parts == 0) sizes.emplace(*table);
  for (int64_t first = 0, end = 0; first < rows; first = end) {
    const auto is_full = [&] { return room_ <= 0 && (breaks.empty() || breaks[end]); };
    if (is_full()) {
      finish();
      start_block();
    }
    do {
      room_ -= sizes ? (*sizes)[end] : 1;
    } while (++end < rows && !is_full());
    append({table, first, end - first});
    position_ += end - first;
  }
  if (room_ <= 0 && breaks.empty()) finish();
}

void Packer::append(const Rows& rows) {
  if (!only_.table && !joined_) {
    only_ = rows;
    return;
  }
  if (!joined_) {
    const int64_t so_far = only_.count + rows.count;
    // Room that is never filled would still take huge pages, so guess from the mean row.
    int64_t to_come = std::max<int64_t>(room_, 0);
    if (cut_.rows == 0 && cut_.parts == 0) {
      to_come = (to_come + (to_come / 8)) / std::max<int64_t>(totals_.bytes / totals_.rows, 1);
    }
    joined_.emplace(so_far + std::min(to_come, std::max(totals_.rows, cut_.rows)), Strings::kJoin);
    joined_->append(std::exchange(only_, {}));
  }
  joined_->append(rows);
}

void Packer::finish() {
  const Table block = joined_ ? joined_->finish() : std::exchange(only_, {}).slice();
  joined_.reset();
  if (block) emit_({block});
}

}  // namespace headrace
