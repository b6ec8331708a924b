#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <vector>

#include "block/block.h"
#include "block/spill_file.h"

namespace headrace {

/// Rows that wait for more, in order, in memory or on disk.
class PendingRows {
 public:
  /// `bytes` is the table's size. Runs of tiny tables are joined, since each has a fixed cost.
  void add(Table table, int64_t bytes);
  void spill(const Table& table, int64_t bytes, SpillFile& file);
  /// Leaves it empty.
  std::vector<Table> take();
  /// The same, with one table from disk in memory at a time.
  void drain(const std::function<void(Table)>& emit);

  [[nodiscard]] int64_t rows() const { return rows_; }
  [[nodiscard]] int64_t bytes() const { return bytes_; }
  [[nodiscard]] int64_t disk_bytes() const { return disk_bytes_; }

 private:
  struct Piece {
    Table table;
    std::shared_ptr<SpillRegion> spilled;
  };

  std::vector<Piece> pieces_;
  size_t tiny_ = 0;  // how many of the last pieces are
  int64_t rows_ = 0;
  int64_t bytes_ = 0;
  int64_t disk_bytes_ = 0;
};

}  // namespace headrace
