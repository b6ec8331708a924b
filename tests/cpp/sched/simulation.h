#pragma once

#include <cstdint>
#include <optional>
#include <vector>

#include "sched/scheduler.h"

// Drives the scheduler with simulated sources, workers, consumers, disk and clock, in an order that
// a seed chooses. Rows are numbers, and the expected result comes from running the plan serially.

namespace headrace::sched::simulation {

using Rows = std::vector<int64_t>;

struct Stage {
  SegmentConfig config;
  int64_t row_bytes = 8;
  int copies = 1;      ///< Of each row that passes the filter.
  int drop_every = 0;  ///< Filters out the multiples of this, if not 0.
  int64_t most_block_rows = 1;
  std::optional<int64_t> failing_task;  ///< It fails after its first block.
  bool tolerated = false;  ///< That failure is then skipped, with the rest of the task.
};

struct Reader {
  Appetite appetite;
  int speed = 1;  ///< How likely it is to be the next to act.
  /// It does not start until the ranks before it have left.
  bool waits_its_turn = false;
  std::optional<int64_t> leaves_after;
};

struct Job {
  std::vector<int64_t> task_rows;
  bool source_fails = false;
  std::vector<Stage> stages;
  bool equal = false;
  int64_t chunk_bytes = 1;
  std::vector<Reader> readers;
};

struct Machine {
  int cores = 1;
  int64_t budget = 1;
  int deaths = 0;  ///< The most workers that die, each at any point of its task.
  bool allocations_fail = false;
};

struct Outcome {
  std::vector<std::vector<Rows>> received;  ///< By job and rank.
  int64_t spills = 0;
  int64_t overdrafts = 0;
  int64_t cancellations = 0;
  int64_t restarts = 0;
  int64_t skips = 0;
  int64_t departures = 0;  ///< Of consumers, before their stream ended.
  int64_t ends_for_memory = 0;
};

Job random_job(uint64_t seed);
Machine random_machine(uint64_t seed);

/// Runs jobs side by side to their ends. Throws std::logic_error if the memory bound, progress,
/// order or "each row once" is broken, or anything is left held.
Outcome run(const std::vector<Job>& jobs, Machine machine, uint64_t seed);

}  // namespace headrace::sched::simulation
