#include "block/rebatcher.h"

#include <arrow/table.h>

#include <algorithm>

namespace headrace {

Rebatcher::Rebatcher(int64_t batch_rows, Strings strings, const std::string& origin)
    : batch_rows_(batch_rows), strings_(strings), builder_(batch_rows, strings), widest_(origin) {}

bool Rebatcher::has_more_than_a_batch() const {
  return block_ && block_is_joined_ && batch_rows_ > 0 && builder_.rows() == 0 &&
         block_->num_rows() - position_ > batch_rows_;
}

void Rebatcher::push(Table block) {
  if (block->num_rows() == 0) return;
  widest_.add(block->schema());
  block_is_joined_ = is_joined(*block, strings_);
  block_ = std::move(block);
  position_ = 0;
}

Rows Rebatcher::next_rows() {
  if (!block_) return {};
  const int64_t left = block_->num_rows() - position_;
  const int64_t wanted = batch_rows_ == 0 ? left : batch_rows_ - builder_.rows();
  Rows piece{block_, position_, std::min(wanted, left)};
  position_ += piece.count;
  rows_taken_ += piece.count;
  if (piece.count == left) block_ = nullptr;
  if (piece.count == wanted && builder_.rows() == 0) {
    return block_is_joined_ ? piece : Rows::all_of(join_chunks(piece.slice(), strings_));
  }
  builder_.append(piece);
  return Rows::all_of(piece.count == wanted ? builder_.finish() : nullptr);
}

Table Rebatcher::flush() { return builder_.rows() > 0 ? builder_.finish() : nullptr; }

}  // namespace headrace
