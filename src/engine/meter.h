#pragma once

#include <chrono>
#include <cstdint>
#include <map>
#include <memory>
#include <optional>
#include <span>
#include <utility>
#include <vector>

#include "engine/feed.h"
#include "engine/protocol.h"
#include "sched/scheduler.h"

namespace headrace {

/// Follows where one pipeline's time goes, and makes its statistics.
class Meter {
 public:
  using Clock = std::chrono::steady_clock;

  /// `first_task` is the origin's task that the pipeline starts with.
  Meter(const sched::Scheduler& scheduler, sched::PipelineId id,
        std::shared_ptr<const PhysicalPlan> plan, int cores, int64_t first_task);

  /// Call whenever the scheduler has settled. What it finds lasts until the next call.
  void observe(Clock::time_point now, bool waits_for_storage, int64_t memory_in_use);
  /// Takes a worker's seconds for each part of its StepClock.
  void add_work(int32_t segment, std::span<const double> seconds);
  void set_input(protocol::InputStats latest);
  void add_taken(int64_t rows) { taken_ += rows; }

  /// All but what concerns the consumers, errors and spills. The pipeline must be running.
  [[nodiscard]] Stats stats(Feed::Forecast forecast);

 private:
  void count_until(Clock::time_point now);
  void blame(double seconds);
  /// The inputs' stages, with the time that a derived origin waited for them moved from `origin`.
  Stats inputs(StageStats& origin) const;
  [[nodiscard]] std::optional<int64_t> origin_rows(Feed::Forecast forecast) const;
  [[nodiscard]] std::optional<int64_t> expected_rows(Feed::Forecast forecast) const;

  const sched::Scheduler& scheduler_;
  sched::PipelineId id_;
  std::shared_ptr<const PhysicalPlan> plan_;
  int cores_;
  int64_t first_task_;
  const Clock::time_point started_ = Clock::now();
  Clock::time_point counted_ = started_;
  std::vector<StageStats> stages_;
  std::vector<sched::Occupancy> occupancy_;  // this and the next two hold since `counted_`
  bool is_awaited_ = false;
  bool waits_for_storage_ = false;
  sched::Headway finished_;  // as it was when its tasks last grew
  int64_t peak_bytes_ = 0;
  int64_t taken_ = 0;
  std::map<std::pair<int64_t, uint64_t>, Stats> inputs_;  // by input and pass
};

}  // namespace headrace
