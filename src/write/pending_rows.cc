#include "write/pending_rows.h"

#include <arrow/table.h>

#include "block/batch_builder.h"
#include "block/ipc.h"
#include "memory/page_allocator.h"

namespace headrace {
namespace {

constexpr int64_t kTinyColumnBytes = 2 << 10;
constexpr size_t kMostTinyPieces = 64;

}  // namespace

void PendingRows::add(Table table, int64_t bytes) {
  rows_ += table->num_rows();
  bytes_ += bytes;
  tiny_ = bytes < kTinyColumnBytes * table->num_columns() ? tiny_ + 1 : 0;
  pieces_.push_back({.table = std::move(table)});
  if (tiny_ < kMostTinyPieces) return;
  const size_t first = pieces_.size() - std::exchange(tiny_, 0);
  std::vector<Table> tiny;
  for (size_t i = first; i < pieces_.size(); ++i) tiny.push_back(std::move(pieces_[i].table));
  pieces_.resize(first + 1);
  pieces_.back().table = join_tables(std::move(tiny));
}

void PendingRows::spill(const Table& table, int64_t bytes, SpillFile& file) {
  const EncodedBlock block(*table);
  auto region = file.allocate(block.size());
  block.write_to(region->file(), region->range().offset);
  pieces_.push_back({.spilled = std::move(region)});
  tiny_ = 0;
  rows_ += table->num_rows();
  bytes_ += bytes;
  disk_bytes_ += whole_pages(block.size());
}

std::vector<Table> PendingRows::take() {
  std::vector<Table> tables;
  drain([&](Table table) { tables.push_back(std::move(table)); });
  return tables;
}

void PendingRows::drain(const std::function<void(Table)>& emit) {
  for (Piece& piece : std::exchange(*this, {}).pieces_) {
    const auto& region = piece.spilled;
    emit(region ? read_block(region->file(), region->range().offset, region->range().size)
                : std::move(piece.table));
  }
}

}  // namespace headrace
