#pragma once

#include <cstdint>
#include <deque>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "memory/budget.h"
#include "sched/actions.h"
#include "sched/slice_queue.h"
#include "sched/trail.h"

namespace headrace::sched {

/// What all pipelines share.
struct Resources {
  Resources(Budget& memory, PageAllocator& pages, int cores)
      : memory(memory), pages(pages), ahead(memory.limit() / 2), cores(cores) {}

  Budget& memory;
  PageAllocator& pages;
  Budget ahead;  ///< The part of `memory` held by tasks that are ahead of their segment's oldest.
  Budget cores;
};

struct SegmentConfig {
  int32_t workers = 1;
  /// False when the user chose the number of workers: they then run even if no core is free.
  bool waits_for_cores = true;
  /// False for tasks that mostly wait, many to a process: they neither wait for a core nor hold
  /// one.
  bool takes_cores = true;
  int64_t batch_rows = 0;  ///< The rows in each task; 0 makes a task of each block.
  std::optional<int64_t> row_limit;
  bool ordered = true;
};

struct SegmentStats {
  int64_t tasks = 0;
  int64_t retries = 0;
  int64_t blocks = 0;
  int64_t rows = 0;
  int64_t bytes = 0;
};

/// What a segment's workers are doing, or waiting for. Those with no task left are not counted.
struct Occupancy {
  int32_t busy = 0;
  int32_t input = 0;
  int32_t memory = 0;
  int32_t order = 0;
  int32_t cores = 0;
  int32_t output = 0;
};

/// Something that a task gave up for an error. `note` is for the driver.
struct Skip {
  Failure failure;
  std::string note;
};

/// Starts one segment's tasks in order, grants them memory, and puts their blocks back in order.
///
/// The oldest task never waits for a core, nor for memory when the next stage is starved. So a
/// consumer that waits is always served, whatever other tasks and pipelines hold.
class Segment {
 public:
  /// `input` is the segment before; null for the first, whose tasks come from `add_tasks`.
  /// `skips_left` is the pipeline's, and negative if there is no limit.
  Segment(Resources& resources, PipelineId pipeline, int32_t index, SegmentConfig config,
          SliceQueue* input, int64_t& skips_left, Headstart headstart);

  void add_tasks(int64_t count) { source_tasks_ += count; }
  void end_tasks(Failure failure);

  /// Each ignores a task that was cancelled.
  void need(int64_t task, int64_t bytes);
  void output(int64_t task, int64_t rows, int64_t bytes, Whence whence);
  void skip(int64_t task, Skip skip);
  void restart(int64_t task);
  void finish(int64_t task, Failure failure);

  /// Closes the output if it is complete, cancelling what is left. Returns whether it just did.
  bool settle(Actions& actions);
  /// Ends the segment because nothing after it wants more.
  void abandon(Actions& actions);
  /// Grants memory and starts tasks. `memory_short` is set once some task cannot be granted, and
  /// keeps stages further from the consumer from taking what it waits for.
  void schedule(Demand demand, bool& memory_short, Actions& actions);
  /// What this segment asks of the one before it.
  [[nodiscard]] Demand demand(Demand downstream) const;

  SliceQueue& output() { return output_; }
  [[nodiscard]] const SegmentStats& stats() const { return stats_; }
  /// As the last `schedule` left it.
  [[nodiscard]] Occupancy occupancy() const;
  /// Whether `schedule` met an error that `settle` has yet to act on.
  [[nodiscard]] bool faulted() const { return fault_ && !output_.closed(); }
  /// The oldest unfinished task, if there is one.
  [[nodiscard]] std::optional<int64_t> oldest() const;
  /// The origin's task that its next block would come of, unless only earlier segments can tell.
  [[nodiscard]] std::optional<int64_t> next_origin_task() const;

 private:
  struct Reservation {
    std::shared_ptr<Extent> extent;
    Lease memory;
    Lease ahead;
  };
  struct Made {
    std::shared_ptr<Block> block;
    Trail::Steps steps;
  };
  struct Held {
    std::variant<Made, Skip> made;
    Lease ahead;
  };
  struct Task {
    int64_t origin_task = 0;
    std::vector<Slice> inputs;  // kept until it finishes: its worker reads them in place
    std::deque<Held> outputs;   // made before its turn
    std::optional<Reservation> grant;
    Lease core;
    int64_t needed = 0;  // not 0 while it waits for memory
    bool finished = false;
    Failure failure;
  };

  Task* find(int64_t index);
  [[nodiscard]] bool has_input() const;
  [[nodiscard]] bool input_ended() const;
  [[nodiscard]] bool hungry(Demand demand) const;
  [[nodiscard]] bool has_core(int64_t index) const;
  [[nodiscard]] Lease take_core();
  [[nodiscard]] bool has_turn(int64_t index) const;
  [[nodiscard]] bool fits(int64_t index, int64_t bytes) const;
  /// Why the next task that could go on does not.
  [[nodiscard]] int32_t Occupancy::* obstacle() const;
  void grant(int64_t index, int64_t bytes, bool is_offer, Actions& actions);
  void serve_waiting(Demand demand, bool& memory_short, Actions& actions);
  void start(int64_t index, bool again, Actions& actions);
  void start_tasks(Actions& actions);
  void release_in_order();
  void emit(Made made);
  void tolerate(Skip skip, int64_t origin_task);
  void close(Failure failure, Actions& actions);

  Resources& resources_;
  PipelineId pipeline_;
  int32_t index_;
  SegmentConfig config_;
  SliceQueue* input_;
  int64_t& skips_left_;
  int64_t source_tasks_ = 0;
  bool source_ended_ = false;
  Failure source_failure_;

  std::deque<Task> open_;  // from the oldest task whose output is not all released
  int64_t oldest_ = 0;     // the index of open_.front()
  int32_t busy_workers_ = 0;
  bool failing_ = false;  // some task has failed, so later ones are pointless
  Failure fault_;         // ends the segment at once
  std::vector<int64_t> restarting_;
  std::optional<int64_t> closed_at_;  // next_origin_task() when it closed
  std::vector<Tolerate> tolerated_;   // those that `settle` has yet to pass on
  std::set<int64_t> waiting_;         // for memory
  std::vector<int64_t> may_offer_;    // tasks to grant ahead of need, which saves a round trip
  int64_t offer_bytes_ = 0;
  int64_t ahead_bytes_ = 0;
  int64_t runway_ = 0;  // the most that ahead_bytes_ has been while the next stage wanted rows
  Demand demand_ = Demand::kNone;  // the next stage's, at the last `schedule`
  Trail trail_;
  SliceQueue output_;
  SegmentStats stats_;
};

}  // namespace headrace::sched
