#pragma once

#include <chrono>
#include <cstdint>
#include <deque>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "engine/feed.h"
#include "engine/meter.h"
#include "engine/outlet.h"
#include "engine/setbacks.h"
#include "engine/spiller.h"
#include "engine/split.h"
#include "engine/workers.h"
#include "sched/epochs.h"
#include "sched/scheduler.h"

namespace headrace {

/// A consumer on the engine's own thread. It must not call the executor back.
class Taker {
 public:
  virtual ~Taker() = default;
  virtual void deliver(Placed placed, const Dealt& dealt) = 0;
  virtual void tolerate(const sched::Tolerate& tolerated) = 0;
  virtual void warn(std::string text) = 0;
  virtual void fail(const sched::Failure& failure) = 0;
};

/// Drives the scheduler: gives it the time, its sources' tasks and its consumers' progress, and
/// carries out what it decides. It belongs to the engine's thread, and outlives every Split.
class Executor {
 public:
  Executor(EventLoop& loop, Storage& storage, const protocol::Welcome& welcome,
           Workers::Means means);

  sched::Pipelines& pipelines() { return scheduler_; }

  /// Starts a rank's next epoch, ending any that it is still in. Throws Error. The outlet must
  /// leave before it is destroyed; the calls below ignore one that has.
  void enter(const std::shared_ptr<Split>& split, int32_t rank, sched::Appetite appetite,
             Outlet& outlet);
  void took(Outlet& outlet);
  void explain(Outlet& outlet);
  Stats stats(Outlet& outlet);
  Stats leave(Outlet& outlet);

  /// Starts a pipeline whose tasks are supplied, and which runs until `stop`. Throws Error.
  sched::PipelineId start(const std::shared_ptr<const PhysicalPlan>& plan, Taker& taker);
  void supply(sched::PipelineId id, Feed::Supplied task) {
    pipelines_.at(id).feed->supply(std::move(task));
  }
  void take(sched::PipelineId id, int64_t rows) { scheduler_.take(id, 0, rows); }
  void stop(sched::PipelineId id);
  [[nodiscard]] sched::Headway headway(sched::PipelineId id) const {
    return scheduler_.headway(id);
  }
  /// With `forecasts`, it begins to find out how many rows there will be.
  [[nodiscard]] Stats stats(sched::PipelineId id, bool forecasts = false);
  /// That of a block with no rows, if there was one.
  [[nodiscard]] std::optional<std::string> empty_schema(sched::PipelineId id) const;

  /// Call after each turn of the loop. Returns whether the passing of time may change anything.
  bool advance();

 private:
  using Clock = std::chrono::steady_clock;

  struct Pipeline {
    std::weak_ptr<Split> split;
    std::shared_ptr<const PhysicalPlan> plan;
    std::unique_ptr<Feed> feed;
    std::map<int32_t, Outlet*> outlets;
    Taker* taker = nullptr;  // instead of those
    std::map<int32_t, std::deque<Placed>> spilled;
    std::unique_ptr<Meter> meter;
    std::vector<ConsumerStats> departed;
    int64_t spilled_before = 0;  // by the engine
    Setbacks setbacks;
    std::optional<std::pair<int64_t, std::string>> empty_schema;  // and the task that it came from
  };
  struct Seat {
    std::shared_ptr<Split> split;
    sched::PipelineId pipeline = 0;
    int32_t rank = 0;
    std::vector<Lease> charges;  // for its own buffers
  };

  void update_time();
  void pass_on_warning();
  Pipeline& add_pipeline(sched::PipelineId id, std::shared_ptr<const PhysicalPlan> plan,
                         int64_t first_task);
  void begin(const sched::Epochs::Entry& entry, const std::shared_ptr<Split>& split);
  void on_done(sched::TaskId task, const protocol::Done& done, Feed::Task source);
  void on_skipped(sched::TaskId task, const protocol::Skipped& skipped);
  void on_upstream(sched::TaskId task, const protocol::FromUpstream& report);
  /// Passes on, to one of its consumers, what the user should know of a pipeline's setbacks.
  static void notify(Pipeline& pipeline);
  static void warn(Pipeline& pipeline, std::string text);
  void on_work(sched::TaskId task, std::span<const double> seconds);
  Feed::Listener feed_listener(sched::PipelineId id);
  Outlet* outlet_of(sched::PipelineId pipeline, int32_t rank);
  void apply(const sched::Start& start);
  void apply(const sched::Grant& grant) { workers_.grant(grant.task, grant.extent); }
  void apply(const sched::Cancel& cancel);
  void apply(const sched::Tolerate& tolerated);
  void apply(const sched::Retire& retire) { workers_.retire(retire.pipeline, retire.segment); }
  void apply(const sched::Deliver& deliver);
  void apply(const sched::Spill& spill);
  void apply(const sched::End& end);

  EventLoop& loop_;
  Storage& storage_;
  int32_t cores_;
  const Clock::time_point created_ = Clock::now();
  Clock::time_point last_polled_ = created_;
  Clock::time_point last_busy_ = created_;
  int64_t takers_ = 0;
  bool was_busy_ = false;
  bool must_advance_ = false;  // an action has itself been an event
  sched::Scheduler scheduler_;
  Workers workers_;
  ThreadPool io_{"headrace-io", 8};
  Fetcher fetcher_;
  Spiller spiller_;
  std::map<sched::PipelineId, Pipeline> pipelines_;
  std::map<Outlet*, Seat> seats_;
};

}  // namespace headrace
