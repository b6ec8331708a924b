#pragma once

#include <cstdint>
#include <deque>
#include <map>
#include <memory>
#include <span>
#include <variant>
#include <vector>

#include "sched/actions.h"
#include "sched/dealer.h"
#include "sched/pipelines.h"
#include "sched/segment.h"

namespace headrace::sched {

struct PipelineStats {
  std::vector<SegmentStats> segments;
  int64_t dropped_rows = 0;
};

/// All that will come of a pipeline's first `tasks` is among its first `rows`.
struct Headway {
  int64_t tasks = 0;
  int64_t rows = 0;
};

/// What a consumer with no rows is waiting for.
struct WaitsForSource {};
struct WaitsForRank {
  int32_t rank = 0;
};
using Wait = std::variant<WaitsForSource, TaskId, WaitsForRank>;

/// Decides what runs, what may allocate and who gets which rows, for every pipeline of a job.
///
/// It is a pure state machine, with no threads, clock or I/O. The driver reports events, then calls
/// `advance` and carries out the actions in order. Events about a pipeline that has stopped are
/// ignored.
class Scheduler final : public Pipelines {
 public:
  Scheduler(Budget& memory, PageAllocator& pages, int cores) : resources_(memory, pages, cores) {}

  PipelineId start(const PipelineConfig& config) { return start(config, {}, {}); }
  PipelineId start(const PipelineConfig& config, const Place& from, const RowSet& done) override;
  void stop(PipelineId id) override;
  [[nodiscard]] bool running(PipelineId id) const override { return pipelines_.contains(id); }

  /// The source has found more tasks, or its last.
  void add_tasks(PipelineId id, int64_t count);
  void end_tasks(PipelineId id, Failure failure);

  /// A task has a block and no grant to hold it. It gives up its core until it gets one.
  void need(TaskId task, int64_t bytes);
  /// A task has written a block into its grant.
  void output(TaskId task, int64_t rows, int64_t bytes, Whence whence = {});
  /// A task has given something up. That counts in its turn, and is its failure if it is one too
  /// many.
  void skip(TaskId task, Skip skip);
  /// A task has lost its worker, or its attempt has failed. It keeps its place, and starts again.
  void restart(TaskId task);
  void finish(TaskId task, Failure failure);

  void join(PipelineId id, int32_t rank, Appetite appetite) override;
  void take(PipelineId id, int32_t rank, int64_t rows);
  void leave(PipelineId id, int32_t rank) override;
  void spilled(PipelineId id, int32_t rank, Failure failure);

  void set_time(Time now) { now_ = now; }
  [[nodiscard]] Actions advance();
  /// Whether `advance` may have something to do later even if no event comes.
  [[nodiscard]] bool minds_time() const;

  /// These need a pipeline that is running.
  [[nodiscard]] Headway headway(PipelineId id) const;
  [[nodiscard]] PipelineStats stats(PipelineId id) const;
  [[nodiscard]] Wait waits_for(PipelineId id) const;
  /// Fills one for each segment. Returns whether the consumers want rows that are not there.
  bool survey(PipelineId id, std::span<Occupancy> segments) const;

 private:
  struct Pipeline {
    int64_t skips_left = 0;
    std::deque<Segment> segments;  // a deque, because each refers to the one before
    std::unique_ptr<Dealer> dealer;
    bool is_awaited = false;
  };

  Segment* segment_of(TaskId task);
  Dealer* dealer_of(PipelineId id);
  void settle(Pipeline& pipeline);
  void schedule(Pipeline& pipeline);

  Resources resources_;
  std::map<PipelineId, Pipeline> pipelines_;
  PipelineId next_id_ = 1;
  PipelineId first_served_ = 0;
  Time now_{};
  Actions actions_;
};

}  // namespace headrace::sched
