#pragma once

#include <cstdint>
#include <memory>
#include <vector>

#include "block/block.h"

namespace headrace {

/// What to do with a string or binary column that is in several pieces.
enum class Strings : uint8_t {
  kJoin,
  kLeaveInPieces,  ///< For a receiver that will copy each value anyway.
};

/// Joins tables into one whose columns are each in one piece, copying every row once.
///
/// Dense columns are copied as they arrive, while they are in the cache, so that the blocks they
/// came from can be reused at once. The schema may widen from one table to the next.
class BatchBuilder {
 public:
  /// `most_rows` is what the batch will have if the stream does not end first.
  BatchBuilder(int64_t most_rows, Strings strings) : most_rows_(most_rows), strings_(strings) {}

  /// Throws Error if the table's schema conflicts with that of the rows so far.
  void append(Rows rows);
  void append(Table table) { append(Rows::all_of(std::move(table))); }
  [[nodiscard]] int64_t rows() const { return rows_; }
  /// The most that it has copied for one batch. The pool keeps those pages for the next.
  [[nodiscard]] int64_t peak_bytes() const { return peak_bytes_; }
  /// Returns the batch and starts another. At least one table must have been appended.
  Table finish();

 private:
  struct Column {
    std::shared_ptr<arrow::ResizableBuffer> dense;  // the first dense_rows rows
    int64_t dense_rows = 0;
    std::vector<Array> rest;
  };

  void append(Column& column, const Array& chunk, int64_t first, int64_t rows);
  [[nodiscard]] std::shared_ptr<arrow::ChunkedArray> finish(Column column,
                                                            const DataType& type) const;

  int64_t most_rows_;
  Strings strings_;
  Schema schema_;
  std::vector<Column> columns_;
  int64_t rows_ = 0;
  int64_t bytes_ = 0;
  int64_t peak_bytes_ = 0;
};

/// Whether the columns are already as a BatchBuilder would leave them.
bool is_joined(const arrow::Table& table, Strings strings);
/// Returns `table` itself if they are.
Table join_chunks(const Table& table, Strings strings);
/// Joins one table or more, whose schemas may differ, with each column in one piece.
Table join_tables(std::vector<Table> tables);

}  // namespace headrace
