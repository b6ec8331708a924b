#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <tuple>
#include <variant>
#include <vector>

#include "block/seed.h"
#include "block/sort_key.h"
#include "ops/aggregate.h"

// What makes one stream of whole other streams, as plain data that can cross processes.

namespace headrace {

/// Where a stream's blocks end. With none of `rows`, `parts` and `boundaries`, at about a block's
/// bytes.
struct Cut {
  int64_t rows = 0;
  int64_t parts = 0;  ///< That many blocks, which differ by at most one row.
  /// Rising values of the first of `together`. A block has the rows from one up to the next.
  std::vector<double> boundaries;
  std::vector<std::string> together;  ///< Neighbours that are equal in these are never parted.
  static auto fields(auto& s) { return std::tie(s.rows, s.parts, s.boundaries, s.together); }
};

struct Union {
  static auto fields(auto& /*s*/) { return std::tie(); }
};

struct Zip {
  static auto fields(auto& /*s*/) { return std::tie(); }
};

struct Repartition {
  Cut cut;
  static auto fields(auto& s) { return std::tie(s.cut); }
};

/// Rows with equal keys keep their order.
struct Sort {
  std::vector<SortKey> keys;
  Cut cut;
  static auto fields(auto& s) { return std::tie(s.keys, s.cut); }
};

struct ShuffleRows {
  Seed seed;
  Cut cut;
  static auto fields(auto& s) { return std::tie(s.seed, s.cut); }
};

/// One lane of a pass that takes an origin's tasks in a random order: every `lanes`th task.
struct TaskOrder {
  uint64_t seed = 0;
  int32_t lane = 0;
  int32_t lanes = 1;
  static auto fields(auto& s) { return std::tie(s.seed, s.lane, s.lanes); }
};

/// Reads its inputs' tasks in a random order, several side by side, and mixes a window at a time.
struct ShuffleStream {
  struct Input {
    int32_t lanes = 0;   ///< 0 if its tasks must keep their order.
    int64_t weight = 1;  ///< Its pace, against the other inputs'.
    static auto fields(auto& s) { return std::tie(s.lanes, s.weight); }
  };

  Seed seed;
  int64_t window_bytes = 1;
  std::vector<Input> inputs;  ///< The planner's. None stands for the defaults.
  static auto fields(auto& s) { return std::tie(s.seed, s.window_bytes, s.inputs); }
};

struct ShuffleBlocks {
  Seed seed;
  static auto fields(auto& s) { return std::tie(s.seed); }
};

/// Draws each row with a chance of `share`, by its place or else by its value in `column`.
struct Sample {
  double share = 0;
  Seed seed;
  std::optional<std::string> column;
  bool complement = false;  ///< It gives the rows that were not drawn.
  static auto fields(auto& s) { return std::tie(s.share, s.seed, s.column, s.complement); }
};

/// Takes the last rows of each class: `share` of them, rounded down, or else `rows` in all. It
/// reads its input twice, which must have one schema and give the same rows.
struct Stratify {
  std::string column;
  double share = 0;
  std::optional<int64_t> rows;
  bool complement = false;
  static auto fields(auto& s) { return std::tie(s.column, s.share, s.rows, s.complement); }
};

/// Turns what a Fold step has made into a row for each group, in the order of their keys.
struct Combine {
  Fold fold;
  static auto fields(auto& s) { return std::tie(s.fold); }
};

// The rest are the steps by which several machines share one of those above.

/// Makes one block of the keys that cut its input, which is a sample, into equal ranges.
struct FindSplitters {
  std::vector<SortKey> keys;
  int64_t parts = 1;
  static auto fields(auto& s) { return std::tie(s.keys, s.parts); }
};

/// Divides rows among ranges, in each of which they keep their order. It notes each block's range.
///
/// With keys, its second input is what FindSplitters made. Without, it adds the column that
/// ShuffleRows would sort by, and cuts that into equal ranges.
struct Scatter {
  std::vector<SortKey> keys;
  Seed seed;
  int64_t parts = 1;
  static auto fields(auto& s) { return std::tie(s.keys, s.seed, s.parts); }
};

/// Passes its rows on as one block, which stands at the waypoint that it was resumed from.
struct Relay {
  static auto fields(auto& /*s*/) { return std::tie(); }
};

/// Mixes its rows as the window of a ShuffleStream that the waypoint names.
struct MixWindow {
  Seed seed;
  static auto fields(auto& s) { return std::tie(s.seed); }
};

/// The column that a shuffle sorts by. No column of a user's is likely to have this name.
inline constexpr const char* kLotColumn = "\x1fheadrace.lot";

using Derivation =
    std::variant<Union, Zip, Repartition, Sort, ShuffleRows, ShuffleBlocks, Sample, Stratify,
                 Combine, ShuffleStream, FindSplitters, Scatter, Relay, MixWindow>;

}  // namespace headrace
