#include "engine/meter.h"

#include <algorithm>
#include <array>
#include <functional>
#include <ranges>

#include "derive/derive.h"
#include "engine/split.h"
#include "ops/step_clock.h"

namespace headrace {
namespace {

/// A stage's steps are the parts of its workers' clocks, but for the first.
constexpr size_t kOriginStep = StepClock::kOrigin - 1;

/// The names of users' functions stand in brackets, so only our own readers' start like these.
StepKind kind_of(const Step& step) {
  if (!std::holds_alternative<Udf>(step.op)) return StepKind::kBuiltIn;
  const auto starts = [&](const char* verb) { return step.name.starts_with(verb); };
  return std::ranges::any_of(std::array{"Read", "Decode", "From"}, starts) ? StepKind::kRead
                                                                           : StepKind::kFunction;
}

Seconds one_second_of(const sched::Occupancy& workers) {
  const auto of = [](int32_t count) { return static_cast<double>(count); };
  return {of(workers.busy),  of(workers.input), of(workers.memory),
          of(workers.order), of(workers.cores), of(workers.output)};
}

bool has_step(const PhysicalPlan& plan, auto test) {
  return std::ranges::any_of(plan.segments, [&](const SegmentPlan& segment) {
    return std::ranges::any_of(segment.steps, test);
  });
}

}  // namespace

Meter::Meter(const sched::Scheduler& scheduler, sched::PipelineId id,
             std::shared_ptr<const PhysicalPlan> plan, int cores, int64_t first_task)
    : scheduler_(scheduler),
      id_(id),
      plan_(std::move(plan)),
      cores_(cores),
      first_task_(first_task),
      occupancy_(plan_->segments.size()) {
  const sched::PipelineConfig config = config_for(*plan_, {}, cores);
  const int32_t lanes =
      plan_->origin.order ? plan_->origin.order->lanes : 1;  // this is one of them
  const bool is_derived = std::holds_alternative<DerivedInput>(plan_->origin.input);
  for (const SegmentPlan& segment : plan_->segments) {
    StageStats stage{.name = segment.name,
                     .workers = config.segments[stages_.size()].workers * lanes};
    stage.steps = {{"setting up", StepKind::kSetUp},
                   {"handing over", StepKind::kHandOver},
                   {plan_->origin.name, is_derived ? StepKind::kRearrange : StepKind::kRead}};
    for (const Step& step : segment.steps) stage.steps.push_back({step.name, kind_of(step)});
    stages_.push_back(std::move(stage));
  }
  if (is_derived) stages_.front().workers = 1;
}

void Meter::observe(Clock::time_point now, bool waits_for_storage, int64_t memory_in_use) {
  count_until(now);
  is_awaited_ = scheduler_.survey(id_, occupancy_);
  waits_for_storage_ = waits_for_storage;
  peak_bytes_ = std::max(peak_bytes_, memory_in_use);
  if (const sched::Headway headway = scheduler_.headway(id_); headway.tasks != finished_.tasks) {
    finished_ = headway;
  }
}

void Meter::count_until(Clock::time_point now) {
  if (now <= counted_) return;
  const double seconds = std::chrono::duration<double>(now - std::exchange(counted_, now)).count();
  for (size_t index = 0; index < stages_.size(); ++index) {
    add_scaled(stages_[index].time, one_second_of(occupancy_[index]), seconds);
  }
  if (is_awaited_) blame(seconds);
}

/// The consumers wait for the last stage that does not itself wait for its input.
void Meter::blame(double seconds) {
  for (size_t index = stages_.size(); index-- > 0;) {
    const sched::Occupancy& workers = occupancy_[index];
    if (workers.input > 0 && index > 0) continue;
    const Seconds causes = one_second_of({.busy = workers.busy,
                                          .input = waits_for_storage_ ? workers.input : 0,
                                          .memory = workers.memory,
                                          .order = workers.order});
    if (total(causes) > 0) add_scaled(stages_[index].holdup, causes, seconds / total(causes));
    return;
  }
}

void Meter::add_work(int32_t segment, std::span<const double> seconds) {
  std::vector<StepStats>& steps = stages_.at(segment).steps;
  for (size_t part = 1; part < seconds.size(); ++part) steps.at(part - 1).seconds += seconds[part];
}

void Meter::set_input(protocol::InputStats latest) {
  if (latest.stats.stages.empty()) return;  // a cluster's node has yet to hear of it
  inputs_[{latest.input, latest.stats.pass}] = std::move(latest.stats);
}

Stats Meter::inputs(StageStats& origin) const {
  Stats all;
  double waited = 0;
  for (Stats part : inputs_ | std::views::values | std::views::reverse) {
    const double starved = part.consumers.empty() ? 0 : part.consumers.front().starved_seconds;
    waited += starved;
    // Several passes may hold the origin up at once, but it waits for only one at a time.
    double held = 0;
    for (const StageStats& stage : part.stages) held += total(stage.holdup);
    for (StageStats& stage : part.stages) {
      add_scaled(stage.holdup, std::exchange(stage.holdup, {}), held > 0 ? starved / held : 0);
    }
    if (part.nodes == 0) part.spilled_bytes = 0;  // this pass counts the engine's
    merge(all, std::move(part));
  }
  origin.time.input += std::min(waited, origin.time.busy);
  for (double* busy :
       {&origin.time.busy, &origin.holdup.busy, &origin.steps[kOriginStep].seconds}) {
    *busy -= std::min(waited, *busy);
  }
  return all;
}

std::optional<int64_t> Meter::origin_rows(Feed::Forecast forecast) const {
  const auto* derived = std::get_if<DerivedInput>(&plan_->origin.input);
  if (derived == nullptr) return forecast.rows;
  if (derived->rows) return derived->rows;
  std::map<int64_t, int64_t> by_input;
  for (const auto& [key, part] : inputs_) {
    if (!part.expected_rows) return std::nullopt;
    by_input[key.first] += *part.expected_rows;
  }
  if (by_input.empty() || by_input.size() != derived->splits.size()) return std::nullopt;
  const auto rows = by_input | std::views::values;
  return derived_rows(derived->derivation, {rows.begin(), rows.end()});
}

std::optional<int64_t> Meter::expected_rows(Feed::Forecast forecast) const {
  const std::optional<int64_t> rows = origin_rows(forecast);
  if (rows && !has_step(*plan_, std::not_fn(keeps_rows))) return rows;
  // Only the first segment counts its tasks from the pipeline's start.
  const int64_t finished = finished_.tasks - (stages_.size() > 1 ? first_task_ : 0);
  if (forecast.tasks && finished > 0) return scaled(finished_.rows, *forecast.tasks, finished);
  if (!rows || stages_.size() == 1 || stages_.back().rows == 0 || has_step(*plan_, expands)) {
    return std::nullopt;
  }
  return scaled(*rows, stages_.back().rows, stages_.front().rows);
}

Stats Meter::stats(Feed::Forecast forecast) {
  count_until(Clock::now());
  const sched::PipelineStats counted = scheduler_.stats(id_);
  for (size_t index = 0; const sched::SegmentStats& segment : counted.segments) {
    StageStats& stage = stages_[index++];
    stage.tasks = segment.tasks;
    stage.retries = segment.retries;
    stage.blocks = segment.blocks;
    stage.rows = segment.rows;
    stage.bytes = segment.bytes;
  }
  Stats own{.cores = cores_, .stages = stages_, .dropped_rows = counted.dropped_rows};
  Stats stats = inputs(own.stages.front());
  for (StageStats& stage : own.stages | std::views::drop(1)) {
    stage.steps.erase(stage.steps.begin() + kOriginStep);
  }
  append(stats, own);
  stats.pass = id_;
  stats.seconds = std::chrono::duration<double>(counted_ - started_).count();
  stats.peak_bytes = std::max(stats.peak_bytes, peak_bytes_);
  stats.rows = taken_;
  stats.expected_rows = expected_rows(forecast);
  if (const auto limit = plan_->segments.back().row_limit) tighten(stats.expected_rows, *limit);
  stats.stages.back().expected_rows = stats.expected_rows;
  return stats;
}

}  // namespace headrace
