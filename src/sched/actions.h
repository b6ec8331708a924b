#pragma once

#include <chrono>
#include <compare>
#include <cstdint>
#include <memory>
#include <string>
#include <variant>
#include <vector>

#include "headrace/error.h"
#include "memory/page_allocator.h"
#include "position/dealing.h"

// What the scheduler tells its driver to do.

namespace headrace::sched {

using Time = std::chrono::milliseconds;
using PipelineId = uint64_t;
/// Null for success.
using Failure = std::shared_ptr<const Error>;

struct Block;

struct TaskId {
  PipelineId pipeline = 0;
  int32_t segment = 0;
  int64_t index = 0;  ///< The task's place in its segment's order.
  auto operator<=>(const TaskId&) const = default;
};

/// Some rows of a block in the arena. Holding it keeps the pages, but not their share of the
/// budget.
struct Piece {
  std::shared_ptr<const Extent> extent;
  int64_t block_bytes = 0;
  int64_t first = 0;
  int64_t rows = 0;
};

/// Run a task on a worker of its segment. The first segment's tasks have no inputs.
struct Start {
  TaskId task;
  std::vector<Piece> inputs;
  bool again = false;  ///< It was restarted, and keeps the blocks that it has made.
};
/// The task may write its next block here. It replaces any earlier grant, which was too small.
struct Grant {
  TaskId task;
  std::shared_ptr<const Extent> extent;
};
/// The scheduler has forgotten this task, and ignores whatever it still reports.
struct Cancel {
  TaskId task;
};
/// A task's error has had its turn, and is within the pipeline's allowance.
struct Tolerate {
  PipelineId pipeline = 0;
  std::string note;
  Failure failure;
  int64_t origin_task = 0;  ///< The one that its input came of.
};
/// The segment will start no more tasks.
struct Retire {
  PipelineId pipeline = 0;
  int32_t segment = 0;
};
/// Send rows to a consumer. With no extent, they are the oldest that were spilled for it.
struct Deliver {
  PipelineId pipeline = 0;
  int32_t rank = 0;
  Piece piece;
  Dealt dealt;
  const Block* block = nullptr;  ///< Unless it was spilled. Valid until the next event.
};
/// Write an absent consumer's rows to disk, and report each with `spilled`, in order.
struct Spill {
  PipelineId pipeline = 0;
  int32_t rank = 0;
  Piece piece;
};
/// The consumer has taken all that it will get.
struct End {
  PipelineId pipeline = 0;
  int32_t rank = 0;
  Failure failure;
};

using Action = std::variant<Start, Grant, Cancel, Tolerate, Retire, Deliver, Spill, End>;
using Actions = std::vector<Action>;

}  // namespace headrace::sched
