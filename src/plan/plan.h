#pragma once

#include <algorithm>
#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <tuple>
#include <variant>
#include <vector>

#include "derive/derivation.h"
#include "io/source.h"
#include "ops/step.h"

namespace headrace {

/// Blocks that the engine already holds: a materialised dataset, or a user's tables.
struct StoredInput {
  uint64_t store = 0;
  int64_t blocks = 0;
  int64_t rows = 0;
  int64_t bytes = 0;
  std::optional<std::string> schema;  ///< Encoded, and wide enough for every block.
  std::optional<Seed> block_shuffle;
  static auto fields(auto& s) {
    return std::tie(s.store, s.blocks, s.rows, s.bytes, s.schema, s.block_shuffle);
  }
};

struct LogicalPlan;

/// Rows made of all the rows of other plans, by one task on a thread.
struct DerivedInput {
  Derivation derivation;
  std::vector<uint64_t> splits;  ///< One of each plan. A task reads copies of them.
  /// What metadata tells of the result, where the derivation has a use for it.
  std::optional<int64_t> rows;
  std::optional<std::string> schema;
  std::vector<std::shared_ptr<const LogicalPlan>>
      plans;  ///< For metadata. They stay in the client.
  static auto fields(auto& s) { return std::tie(s.derivation, s.splits, s.rows, s.schema); }
};

/// Where a plan's rows come from.
struct Origin {
  std::string name;
  std::variant<SourceSpec, StoredInput, DerivedInput> input;
  Concurrency concurrency;
  std::optional<int64_t> row_limit;
  std::optional<TaskOrder> order;  ///< Applied after the limit.
  static auto fields(auto& s) {
    return std::tie(s.name, s.input, s.concurrency, s.row_limit, s.order);
  }
};

/// Null unless the origin is a source of that kind.
template <class Input>
Input* input_of(Origin& origin) {
  auto* source = std::get_if<SourceSpec>(&origin.input);
  return source != nullptr ? std::get_if<Input>(&source->input) : nullptr;
}

/// Whether its tasks are counted in rows, so that it can stop at a `row_limit`.
inline bool takes_limit(const Origin& origin) {
  const auto* source = std::get_if<SourceSpec>(&origin.input);
  return source != nullptr ? knows_rows(*source)
                           : std::holds_alternative<StoredInput>(origin.input);
}

inline void tighten(std::optional<int64_t>& limit, int64_t rows) {
  limit = std::min(limit.value_or(rows), rows);
}

/// What the user asked for.
struct LogicalPlan {
  Origin origin;
  std::vector<Step> steps;
  int64_t block_bytes = kDefaultBlockBytes;
  bool ordered = true;
  /// How many blocks and files a pass may give up for their errors; negative for any number.
  int64_t most_skips = 0;
};

/// Steps that run together on one worker. The first segment also reads the origin.
struct SegmentPlan {
  std::string name;
  std::vector<Step> steps;
  int64_t batch_rows = 0;  ///< If not 0, the scheduler cuts the input into tasks of this many rows.
  Concurrency concurrency;
  bool in_process = false;  ///< It needs a worker process, not a thread.
  bool stateful = false;
  std::optional<int64_t> row_limit;  ///< On its output.
  static auto fields(auto& s) {
    return std::tie(s.name, s.steps, s.batch_rows, s.concurrency, s.in_process, s.stateful,
                    s.row_limit);
  }
};

/// Consecutive rows that a function gets as one batch. It ends with the block that brings it to
/// both of the least sizes, or at `max_rows` unless that is 0.
struct Bundle {
  int64_t min_rows = 0;
  int64_t min_bytes = 0;
  int64_t max_rows = 0;
  /// This long after the one before, it ends with the rows that there are.
  std::optional<double> max_seconds;
  static auto fields(auto& s) {
    return std::tie(s.min_rows, s.min_bytes, s.max_rows, s.max_seconds);
  }
};

/// What a cluster needs, beside the plan, to spread a split over its nodes.
struct Spread {
  /// Takes the plan's rows where they lie, and answers each bundle with one block, its *receipt*.
  struct Sink {
    SegmentPlan segment;
    Bundle bundle;
    static auto fields(auto& s) { return std::tie(s.segment, s.bundle); }
  };

  Source::Layout layout;
  std::vector<std::string> homes;  ///< For each consumer, the node that it is expected on.
  std::optional<Sink> sink;
  static auto fields(auto& s) { return std::tie(s.layout, s.homes, s.sink); }
};

/// What the engine runs.
struct PhysicalPlan {
  Origin origin;
  std::vector<SegmentPlan> segments;
  int64_t block_bytes = kDefaultBlockBytes;
  bool ordered = true;
  int64_t most_skips = 0;
  std::string launch;       ///< The Launcher's payload for a worker process.
  std::string environment;  ///< For `UdfHost::enter`.
  static auto fields(auto& s) {
    return std::tie(s.origin, s.segments, s.block_bytes, s.ordered, s.most_skips, s.launch,
                    s.environment);
  }
};

}  // namespace headrace
