#include "block/batch_builder.h"

#include <arrow/array/array_base.h>
#include <arrow/array/concatenate.h>
#include <arrow/buffer.h>
#include <arrow/table.h>
#include <arrow/type_traits.h>

#include <algorithm>

#include "block/dense.h"
#include "block/schema.h"
#include "memory/copy.h"
#include "memory/recycling_pool.h"

namespace headrace {
namespace {

/// A batch size is often far above the rows that there are, so beyond these a buffer doubles.
constexpr int64_t kMostBytesAtFirst = 256 << 20;  // for all the columns
constexpr int64_t kMostChunksAtFirst = 256;

bool stays_in_pieces(const arrow::DataType& type, Strings strings) {
  return strings == Strings::kLeaveInPieces && arrow::is_base_binary_like(type.id());
}

}  // namespace

void BatchBuilder::append(Rows rows) {
  if (!schema_) {
    schema_ = rows.table->schema();
    columns_.resize(schema_->num_fields());
  } else if (schema_ != rows.table->schema()) {
    const Schema wider = widen(schema_, rows.table->schema(), "one block", "the next");
    if (wider != schema_) append(conform(finish(), wider));
    if (!rows.table->schema()->Equals(*wider)) rows = Rows::all_of(conform(rows.slice(), wider));
  }
  for (size_t i = 0; const auto& column : rows.table->columns()) {
    for (int64_t start = 0; const Array& chunk : column->chunks()) {
      const int64_t first = std::max<int64_t>(rows.first - start, 0);
      const int64_t end = std::min(rows.first + rows.count - start, chunk->length());
      if (first < end) append(columns_[i], chunk, first, end - first);
      start += chunk->length();
    }
    ++i;
  }
  rows_ += rows.count;
}

void BatchBuilder::append(Column& column, const Array& chunk, int64_t first, int64_t rows) {
  const std::optional<DenseBytes> dense =
      column.rest.empty() ? dense_bytes(*chunk->data()) : std::nullopt;
  if (!dense || dense->bytes.empty()) {
    column.rest.push_back(rows == chunk->length() ? chunk : chunk->Slice(first, rows));
    return;
  }
  const int64_t width = std::ssize(dense->bytes) / chunk->length();
  const int64_t size = rows * width;
  if (!column.dense) {
    const int64_t room = std::min({most_rows_, kMostChunksAtFirst * chunk->length(),
                                   kMostBytesAtFirst / std::ssize(columns_) / width});
    column.dense = unwrap(arrow::AllocateResizableBuffer(room * width, recycling_pool()));
  }
  const int64_t filled = column.dense_rows * width;
  column.dense_rows += rows;
  if (filled + size > column.dense->size()) {
    const int64_t doubled = 2 * column.dense_rows;
    const int64_t room = column.dense_rows > most_rows_ ? doubled : std::min(most_rows_, doubled);
    check(column.dense->Resize(room * width));
  }
  bytes_ += size;
  peak_bytes_ = std::max(peak_bytes_, bytes_);
  copy_into_buffer(column.dense->mutable_data() + filled, dense->bytes.subspan(first * width, size),
                   column.dense->size());
}

std::shared_ptr<arrow::ChunkedArray> BatchBuilder::finish(Column column,
                                                          const DataType& type) const {
  arrow::ArrayVector chunks = std::move(column.rest);
  if (column.dense) {
    check(column.dense->Resize(column.dense_rows * dense_width(*type).value_or(0)));
    chunks.insert(chunks.begin(), dense_array(type, column.dense, column.dense_rows));
  }
  if (chunks.size() > 1 && !stays_in_pieces(*type, strings_)) {
    // Values past 2 GiB and some dictionaries cannot be joined; they are still right in pieces.
    const arrow::Result<Array> joined = arrow::Concatenate(chunks, recycling_pool());
    if (joined.status().IsOutOfMemory()) check(joined.status());
    if (joined.ok()) chunks = {*joined};
  }
  return std::make_shared<arrow::ChunkedArray>(std::move(chunks), type);
}

Table BatchBuilder::finish() {
  arrow::ChunkedArrayVector columns;
  columns.reserve(columns_.size());
  for (int i = 0; i < schema_->num_fields(); ++i) {
    columns.push_back(finish(std::move(columns_[i]), schema_->field(i)->type()));
  }
  columns_.clear();
  bytes_ = 0;
  return arrow::Table::Make(std::exchange(schema_, nullptr), std::move(columns),
                            std::exchange(rows_, 0));
}

bool is_joined(const arrow::Table& table, Strings strings) {
  return std::ranges::all_of(table.columns(), [&](const auto& column) {
    return column->num_chunks() <= 1 || stays_in_pieces(*column->type(), strings);
  });
}

Table join_chunks(const Table& table, Strings strings) {
  if (is_joined(*table, strings)) return table;
  BatchBuilder builder(table->num_rows(), strings);
  builder.append(table);
  return builder.finish();
}

Table join_tables(std::vector<Table> tables) {
  if (tables.size() == 1) return join_chunks(tables.front(), Strings::kJoin);
  int64_t rows = 0;
  for (const Table& table : tables) rows += table->num_rows();
  BatchBuilder builder(rows, Strings::kJoin);
  for (Table& table : tables) builder.append(std::move(table));
  return builder.finish();
}

}  // namespace headrace
