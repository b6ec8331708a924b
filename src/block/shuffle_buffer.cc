#include "block/shuffle_buffer.h"

#include <arrow/record_batch.h>
#include <arrow/table.h>

#include <algorithm>
#include <numeric>

#include "headrace/error.h"

namespace headrace {
namespace {

/// A draw is large enough to be worth each column's overhead, and short enough not to be a stall.
constexpr int64_t kDrawBytes = 4 << 20;
constexpr int64_t kDrawBytesPerColumn = 8 << 10;
constexpr int64_t kMostRowsDrawn = 1 << 14;
/// A piece is emptied once it is down to this fraction of its rows.
constexpr int64_t kSparse = 3;

}  // namespace

ShuffleBuffer::Piece::Piece(const Table& rows)
    : RowSource(rows),
      left(rows->num_rows()),
      bytes(byte_size(*rows) + (left * int64_t{sizeof(slots[0])})) {}

ShuffleBuffer::ShuffleBuffer(LocalShuffle options, int64_t batch_rows, const std::string& origin)
    : batch_rows_(std::max<int64_t>(batch_rows, 1)),
      capacity_(std::max(options.rows, batch_rows_)),
      random_(options.seed),
      schema_(origin) {}

void ShuffleBuffer::continue_from(const ShuffleOrder& order) {
  random_ = order.random();
  reserved_.resize(order.slots().size());
  std::iota(reserved_.begin(), reserved_.end(), 0);
  std::ranges::sort(reserved_, {}, [&](int64_t slot) { return order.slots()[slot]; });
}

void ShuffleBuffer::push(const Table& block) {
  if (block->num_rows() == 0) return;
  if (schema_.add(block->schema())) {
    for (const auto& [address, piece] : pieces_) {
      static_cast<RowSource&>(*piece) = RowSource(conform(piece->table(), schema_.get()));
    }
  }
  std::ranges::copy(keep(conform(block, schema_.get())), std::back_inserter(arriving_));
  rows_ += block->num_rows();
  rows_pushed_ += block->num_rows();
}

/// Makes a piece of each run of rows in which no column has a break.
std::vector<ShuffleBuffer::Piece*> ShuffleBuffer::keep(const Table& table) {
  std::vector<Piece*> made;
  for (const Table& rows : in_single_pieces(table)) {
    if (rows->num_rows() == 0) continue;
    auto piece = std::make_unique<Piece>(rows);
    bytes_ += piece->bytes;
    made.push_back(piece.get());
    pieces_.emplace(made.back(), std::move(piece));
  }
  return made;
}

void ShuffleBuffer::drop(Piece* piece) {
  bytes_ -= piece->bytes;
  pieces_.erase(piece);
}

void ShuffleBuffer::put(int64_t slot, Slot row) {
  slots_[slot] = row;
  row.piece->slots[row.row] = slot;
}

void ShuffleBuffer::admit(int64_t slot) {
  Piece* piece = arriving_.front();
  slots_[slot] = {piece, std::ssize(piece->slots)};
  piece->slots.push_back(slot);
  if (std::ssize(piece->slots) == piece->table()->num_rows()) arriving_.pop_front();
}

int64_t ShuffleBuffer::rows_to_draw() const {
  const int64_t bytes = std::max(kDrawBytes, kDrawBytesPerColumn * schema_.get()->num_fields());
  const int64_t ready = ended_ ? rows_ : rows_ - capacity_;
  const int64_t rows = std::min({bytes / ((bytes_ / rows_) + 1), kMostRowsDrawn, ready});
  return std::min(std::max(rows / batch_rows_ * batch_rows_, batch_rows_), ready);
}

Table ShuffleBuffer::draw() {
  if (rows_ < std::ssize(reserved_)) {
    throw Error(ErrorKind::kInvalid, "the stream has fewer rows than when its state was saved");
  }
  if (rows_ == 0) return nullptr;
  slots_.resize(slots_.size() + reserved_.size());
  for (const int64_t slot : std::exchange(reserved_, {})) admit(slot);
  while (std::ssize(slots_) < capacity_ && !arriving_.empty()) {
    slots_.emplace_back();
    admit(std::ssize(slots_) - 1);
  }
  std::vector<RowRef> drawn(rows_to_draw());
  std::vector<Piece*> sparse;
  for (RowRef& ref : drawn) {
    const int64_t slot = draw_below(random_, std::ssize(slots_));
    const auto [piece, row] = slots_[slot];
    ref = {piece, row};
    if (arriving_.empty()) {
      put(slot, slots_.back());
      slots_.pop_back();
    } else {
      admit(slot);
    }
    piece->slots[row] = -1;
    // One that is still arriving must wait: all that is left of it will then fit in the buffer.
    const int64_t rows = piece->table()->num_rows();
    if (--piece->left <= rows / kSparse && std::ssize(piece->slots) == rows &&
        !std::exchange(piece->emptying, true)) {
      sparse.push_back(piece);
    }
  }
  rows_ -= std::ssize(drawn);
  Table table = gather(schema_.get(), drawn);
  compact(sparse);
  return table;
}

void ShuffleBuffer::compact(const std::vector<Piece*>& sparse) {
  std::vector<RowRef> rest;
  std::vector<int64_t> places;
  for (const Piece* piece : sparse) {
    for (int64_t row = 0; row < std::ssize(piece->slots); ++row) {
      if (piece->slots[row] < 0) continue;
      rest.push_back({piece, row});
      places.push_back(piece->slots[row]);
    }
  }
  if (!rest.empty()) {
    auto place = places.begin();
    for (Piece* piece : keep(gather(schema_.get(), rest))) {
      piece->slots.resize(piece->left);
      for (int64_t row = 0; row < piece->left; ++row) put(*place++, {piece, row});
    }
  }
  for (Piece* piece : sparse) drop(piece);
}

}  // namespace headrace
