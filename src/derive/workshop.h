#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "block/block.h"
#include "block/gather.h"
#include "derive/derivation.h"
#include "position/place.h"

namespace headrace {

/// One pass over a stream that a derivation reads. For one thread.
class Upstream {
 public:
  virtual ~Upstream() = default;
  /// Returns the next block, widened to hold all before it, or null at the end. It has rows.
  virtual Table next() = 0;
  /// Holds every row so far. With no rows it is that of an empty block, if any, or else null.
  [[nodiscard]] virtual Schema schema() const = 0;
  /// Charges the budget for its reader's buffers, as long as it exists.
  virtual void hold(int64_t bytes) = 0;
  /// Where another pass could start, to give the rows from this one on. The row has been read or
  /// comes next, and is no earlier than the last one asked for.
  virtual Place place_of(int64_t row) = 0;
};

/// Which of a derivation's inputs to read, and how.
struct Opening {
  size_t input = 0;
  Place from;
  std::optional<TaskOrder> order;
};

/// The parts of a waypoint, which are 0 and the start for one that has none.
inline int64_t note_of(const Waypoint& waypoint, size_t index) {
  return index < waypoint.notes.size() ? waypoint.notes[index] : 0;
}
inline Place input_of(const Waypoint& waypoint, size_t index) {
  return index < waypoint.inputs.size() ? waypoint.inputs[index] : Place{};
}

/// Gives back a table that was put aside. Dropping it frees the room.
using Shelved = std::function<Table()>;

/// What a derivation has to work with. Its rows and blocks depend on none of `memory_bytes`,
/// `threads`, and where `shelve` puts things.
struct Workshop {
  std::string name;  ///< The stage's, for errors.
  size_t inputs = 0;
  std::function<std::unique_ptr<Upstream>(const Opening&)> open;
  /// Copies a table to the cache's share of the budget, or to disk if that is full. Thread-safe.
  std::function<Shelved(const Table&)> shelve;
  int64_t block_bytes = 1;
  int64_t memory_bytes = 1;  ///< What it may hold beside the shelf.
  int threads = 1;
  Epoch epoch;
  /// If its input is only part of a stream: the number of its first row, and its estimated size.
  int64_t first_row = 0;
  int64_t input_bytes = 0;
  /// The result's, if metadata tells them. The schema may be that of only some of the inputs.
  std::optional<int64_t> rows;
  Schema schema;
  /// Emits the block that `gather` would make, with no copy but that into its final place.
  std::function<void(const Schema&, std::span<const RowRef>)> emit_gathered;
  /// Says that the derivation could start again with its next block, given these in `resumed`. One
  /// that never does is run from its beginning.
  std::function<void(std::vector<int64_t> notes, std::vector<Place> inputs)> mark;
  Waypoint resumed;

  [[nodiscard]] int64_t note(size_t index) const { return note_of(resumed, index); }
  [[nodiscard]] Place place(size_t index) const { return input_of(resumed, index); }
  [[nodiscard]] std::string input_name() const { return "the input of " + name; }
};

}  // namespace headrace
