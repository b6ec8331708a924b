#pragma once

#include <cstdint>
#include <iosfwd>
#include <optional>
#include <string>
#include <vector>

#include "headrace/export.h"

namespace headrace {

/// A stage's seconds, by what its workers were doing.
struct Seconds {
  double busy = 0;
  double input = 0;   ///< Waiting for the stage before, or for the storage.
  double memory = 0;  ///< Waiting for room in the budget.
  double order = 0;   ///< Waiting for an earlier task of the same stage.
  double cores = 0;   ///< Waiting for a core that another stage had.
  double output = 0;  ///< Waiting for the next stage, or the consumers, to want more.
};

enum class StepKind : uint8_t {
  kRead,
  kFunction,   ///< One of the user's.
  kBuiltIn,    ///< An expression, or a change of columns.
  kRearrange,  ///< A sort, shuffle, union or the like.
  kSetUp,      ///< Loading functions, and constructing classes.
  kHandOver,   ///< Copying blocks in and out of shared memory.
};

/// Where a part of a stage's busy time went.
struct StepStats {
  std::string name;
  StepKind kind = StepKind::kRead;
  double seconds = 0;
};

/// Steps that ran fused, on the same workers.
struct StageStats {
  std::string name;
  int32_t workers = 0;  ///< The most that it may have at work on one machine.
  int64_t tasks = 0;
  int64_t retries = 0;
  int64_t blocks = 0;  ///< These three are of its output.
  int64_t rows = 0;
  int64_t bytes = 0;
  std::optional<int64_t> expected_rows;  ///< An estimate, for the last stage of a pass or an input.
  Seconds time;                          ///< Summed over its workers.
  /// How long the consumers wanted rows and this stage was the reason, by cause.
  Seconds holdup;
  std::vector<StepStats> steps;
};

enum class ConsumerRole : uint8_t {
  kLoop,  ///< The user's own.
  kWrite,
  kCollect,  ///< As for `materialize` or `count`.
};

/// A batch's delay runs from when it is asked for until it is there.
struct ConsumerStats {
  int32_t rank = 0;
  ConsumerRole role = ConsumerRole::kLoop;
  int64_t batches = 0;
  int64_t rows = 0;
  double seconds = 0;           ///< From its start to its end.
  double starved_seconds = 0;   ///< The part of that in which it waited for rows.
  double batching_seconds = 0;  ///< And that in which its rows were joined and shuffled.
  double first_delay = 0;       ///< This and the others are in seconds.
  double p50_delay = 0;         ///< Within a tenth, like the next.
  double p95_delay = 0;
  double longest_delay = 0;

  [[nodiscard]] double starved_share() const { return seconds > 0 ? starved_seconds / seconds : 0; }
};

enum class Bottleneck : uint8_t {
  kNone,  ///< The pass was too short to tell.
  kRead,
  kTransform,
  kConsumer,
  kMemory,
  kOrder,
};

struct Verdict {
  Bottleneck bottleneck = Bottleneck::kNone;
  std::string subject;  ///< The step, the stage or the consumer.
  std::string text;     ///< What is slow, and what to change.
};

/// One pass over a dataset, as far as it has come.
struct HEADRACE_API Stats {
  uint64_t pass = 0;  ///< Tells it from the job's other passes.
  double seconds = 0;
  int32_t cores = 0;  ///< Of one machine.
  std::vector<StageStats> stages;
  std::vector<ConsumerStats> consumers;  ///< Those that have started, by rank.
  bool equal = false;                    ///< Whether several consumers get equal shares.

  int64_t rows = 0;                      ///< Those that the consumers have taken.
  std::optional<int64_t> expected_rows;  ///< An estimate of them at the end.
  int64_t dropped_rows = 0;              ///< To make the shares equal.
  int64_t skips = 0;                     ///< Blocks and files that were given up for their errors.
  std::vector<std::string> skipped;      ///< The first of them, described.
  std::string failure;                   ///< The error that ended it, if one did.

  /// These three are the engine's during the pass, so they count other passes at the same time. On
  /// a cluster the first two are those of the fullest node.
  int64_t budget_bytes = 0;
  int64_t peak_bytes = 0;
  int64_t spilled_bytes = 0;

  int32_t nodes = 0;          ///< On a cluster, those that ran its tasks.
  int64_t handed_bytes = 0;   ///< There, all that went to consumers and later stages,
  int64_t crossed_bytes = 0;  ///< and the part of it that changed nodes.

  [[nodiscard]] int64_t retries() const;
  [[nodiscard]] Verdict verdict() const;
  /// Lines for a person to read, which end with the verdict. Empty if nothing has run.
  [[nodiscard]] std::string to_string() const;
  /// An object with the members above, the verdict included.
  [[nodiscard]] std::string to_json() const;
};

HEADRACE_API std::ostream& operator<<(std::ostream& out, const Stats& stats);

}  // namespace headrace
