#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "block/batch_builder.h"
#include "derive/derivation.h"
#include "derive/workshop.h"

namespace headrace {

/// The size of a whole stream.
struct Totals {
  int64_t rows = 0;
  int64_t bytes = 0;

  void add(const Table& block);
};

/// Of `rows` that are cut into `parts`, how many from `position` on are left in its part. `part`
/// starts at 0 and keeps the search's place between calls, whose positions must not fall.
///
/// The last part has no end, should files have grown since they were counted.
int64_t rows_left_in_part(int64_t rows, int64_t parts, int64_t position, int64_t& part);

/// Cuts a stream into blocks whose ends depend on its rows alone, not on how they arrive.
class Packer {
 public:
  /// `totals` are those of all that will be added. A Cut by rows does without them. Unless the Cut
  /// is by rows or parts alone, every table must have one schema. If `first_row` is not 0, a block
  /// starts there, and the rows before it are not added.
  Packer(Cut cut, Totals totals, const Workshop& workshop, Emit emit, int64_t first_row = 0);

  void add(const Table& table);
  /// Emits the last block.
  void finish();

 private:
  /// Whether a block may end before each row. Empty if any may.
  std::vector<bool> breaks_in(const Table& table);
  void start_block();
  void append(const Rows& rows);

  Cut cut_;
  Totals totals_;
  int64_t block_bytes_;
  std::string place_;
  Emit emit_;
  int64_t position_;
  int64_t part_ = 0;
  int64_t room_ = 0;  // what the block still lacks, in rows or in bytes
  std::string last_key_;
  Rows only_;  // the block's rows while they are of one table
  std::optional<BatchBuilder> joined_;
};

}  // namespace headrace
