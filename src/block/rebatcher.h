#pragma once

#include <cstdint>
#include <string>

#include "block/batch_builder.h"
#include "block/schema.h"

namespace headrace {

/// Cuts a stream of blocks into batches: a view inside one block, one copy across several.
class Rebatcher {
 public:
  /// With `batch_rows` 0 each block is a batch. `origin` names the blocks' maker in errors.
  Rebatcher(int64_t batch_rows, Strings strings, const std::string& origin);

  /// Whether every row pushed so far has been taken, into a batch or towards the next one.
  [[nodiscard]] bool wants_block() const { return block_ == nullptr; }
  [[nodiscard]] bool has_more_than_a_batch() const;
  /// Only when `wants_block()`. Throws Error if its schema conflicts with an earlier block's.
  void push(Table block);
  /// Returns the next full batch, or no table if that needs another block.
  Rows next_rows();
  Table next() { return next_rows().slice(); }
  /// Returns the short batch that is left at the end of the stream, or null.
  Table flush();

  [[nodiscard]] int64_t rows_taken() const { return rows_taken_; }
  [[nodiscard]] int64_t bytes_held() const { return builder_.peak_bytes(); }
  /// The schema that holds every block so far; null before the first.
  [[nodiscard]] const Schema& widest() const { return widest_.get(); }

 private:
  int64_t batch_rows_;
  Strings strings_;
  BatchBuilder builder_;
  WidestSchema widest_;
  Table block_;
  bool block_is_joined_ = false;
  int64_t position_ = 0;
  int64_t rows_taken_ = 0;
};

}  // namespace headrace
