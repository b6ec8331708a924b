#include "sched/scheduler.h"

#include <algorithm>

namespace headrace::sched {

PipelineId Scheduler::start(const PipelineConfig& config, const Place& from, const RowSet& done) {
  std::vector<Headstart> starts = config.headstarts(from, done);
  const PipelineId id = next_id_++;
  Pipeline& pipeline = pipelines_[id];
  pipeline.skips_left = config.most_skips;
  SliceQueue* input = nullptr;
  for (int32_t index = 0; const SegmentConfig& segment : config.segments) {
    input = &pipeline.segments
                 .emplace_back(resources_, id, index, segment, input, pipeline.skips_left,
                               std::move(starts[index]))
                 .output();
    ++index;
  }
  pipeline.dealer = std::make_unique<Dealer>(id, config.split, config.chunk_bytes,
                                             pipeline.segments.back().output(), resources_.memory);
  return id;
}

void Scheduler::stop(PipelineId id) {
  const auto found = pipelines_.find(id);
  if (found == pipelines_.end()) return;
  for (Segment& segment : found->second.segments) segment.abandon(actions_);
  pipelines_.erase(found);
}

Segment* Scheduler::segment_of(TaskId task) {
  const auto found = pipelines_.find(task.pipeline);
  return found == pipelines_.end() ? nullptr : &found->second.segments.at(task.segment);
}

Dealer* Scheduler::dealer_of(PipelineId id) {
  const auto found = pipelines_.find(id);
  return found == pipelines_.end() ? nullptr : found->second.dealer.get();
}

void Scheduler::add_tasks(PipelineId id, int64_t count) {
  if (Segment* first = segment_of({id, 0, 0})) first->add_tasks(count);
}

void Scheduler::end_tasks(PipelineId id, Failure failure) {
  if (Segment* first = segment_of({id, 0, 0})) first->end_tasks(std::move(failure));
}

void Scheduler::need(TaskId task, int64_t bytes) {
  if (Segment* segment = segment_of(task)) segment->need(task.index, bytes);
}

void Scheduler::output(TaskId task, int64_t rows, int64_t bytes, Whence whence) {
  if (Segment* segment = segment_of(task)) {
    segment->output(task.index, rows, bytes, std::move(whence));
  }
}

void Scheduler::skip(TaskId task, Skip skip) {
  if (Segment* segment = segment_of(task)) segment->skip(task.index, std::move(skip));
}

void Scheduler::restart(TaskId task) {
  if (Segment* segment = segment_of(task)) segment->restart(task.index);
}

void Scheduler::finish(TaskId task, Failure failure) {
  if (Segment* segment = segment_of(task)) segment->finish(task.index, std::move(failure));
}

void Scheduler::join(PipelineId id, int32_t rank, Appetite appetite) {
  if (Dealer* dealer = dealer_of(id)) dealer->consumer(rank).join(appetite, now_);
}

void Scheduler::take(PipelineId id, int32_t rank, int64_t rows) {
  if (Dealer* dealer = dealer_of(id)) dealer->consumer(rank).take(rows, now_);
}

void Scheduler::leave(PipelineId id, int32_t rank) {
  if (Dealer* dealer = dealer_of(id)) {
    dealer->leave(rank);
    if (dealer->all_left()) stop(id);
  }
}

void Scheduler::spilled(PipelineId id, int32_t rank, Failure failure) {
  Dealer* dealer = dealer_of(id);
  if (dealer == nullptr) return;
  if (failure) {
    dealer->consumer(rank).fail(std::move(failure));
  } else {
    dealer->consumer(rank).spilled();
  }
}

void Scheduler::settle(Pipeline& pipeline) {
  for (size_t index = 0; index < pipeline.segments.size(); ++index) {
    if (!pipeline.segments[index].settle(actions_)) continue;
    for (size_t before = 0; before < index; ++before) pipeline.segments[before].abandon(actions_);
  }
}

void Scheduler::schedule(Pipeline& pipeline) {
  Demand demand = pipeline.dealer->deal(now_, actions_);
  pipeline.is_awaited = demand != Demand::kNone;
  bool memory_short = false;
  for (size_t index = pipeline.segments.size(); index-- > 0;) {
    pipeline.segments[index].schedule(demand, memory_short, actions_);
    demand = pipeline.segments[index].demand(demand);
  }
  if (memory_short) pipeline.dealer->relieve(now_, actions_);
}

Actions Scheduler::advance() {
  // One pipeline's step can free what another waits for, so go round until nothing changes.
  const auto state = [this] { return std::pair(actions_.size(), resources_.memory.in_use()); };
  for (auto before = state(); true; before = state()) {
    bool faulted = false;
    for (auto& [id, pipeline] : pipelines_) settle(pipeline);
    // The pipelines take turns at being first to free cores and memory.
    auto at = pipelines_.upper_bound(first_served_);
    for (size_t count = 0; count < pipelines_.size(); ++count, ++at) {
      if (at == pipelines_.end()) at = pipelines_.begin();
      if (count == 0) first_served_ = at->first;
      schedule(at->second);
      faulted |= std::ranges::any_of(at->second.segments, &Segment::faulted);
    }
    if (state() == before && !faulted) return std::exchange(actions_, {});
  }
}

bool Scheduler::minds_time() const {
  return std::ranges::any_of(pipelines_,
                             [](const auto& entry) { return entry.second.dealer->minds_time(); });
}

Headway Scheduler::headway(PipelineId id) const {
  const std::deque<Segment>& segments = pipelines_.at(id).segments;
  std::optional<int64_t> task;
  for (size_t index = segments.size(); !task && index-- > 0;)
    task = segments[index].next_origin_task();
  return {task.value_or(0), segments.back().stats().rows};
}

PipelineStats Scheduler::stats(PipelineId id) const {
  const Pipeline& pipeline = pipelines_.at(id);
  PipelineStats stats{.dropped_rows = pipeline.dealer->dropped_rows()};
  for (const Segment& segment : pipeline.segments) stats.segments.push_back(segment.stats());
  return stats;
}

bool Scheduler::survey(PipelineId id, std::span<Occupancy> segments) const {
  const Pipeline& pipeline = pipelines_.at(id);
  std::ranges::transform(pipeline.segments, segments.begin(), &Segment::occupancy);
  return pipeline.is_awaited;
}

Wait Scheduler::waits_for(PipelineId id) const {
  const Pipeline& pipeline = pipelines_.at(id);
  if (const std::optional<int32_t> rank = pipeline.dealer->holding_back(now_)) {
    return WaitsForRank{*rank};
  }
  for (auto index = static_cast<int32_t>(pipeline.segments.size()); index-- > 0;) {
    if (const auto task = pipeline.segments[index].oldest()) return TaskId{id, index, *task};
  }
  return WaitsForSource{};
}

}  // namespace headrace::sched
