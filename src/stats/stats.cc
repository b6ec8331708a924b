#include "stats/stats.h"

#include <algorithm>

namespace headrace {
namespace {

void add_stage(StageStats& sum, const StageStats& more) {
  sum.workers = std::max(sum.workers, more.workers);
  sum.tasks += more.tasks;
  sum.retries += more.retries;
  sum.blocks += more.blocks;
  sum.rows += more.rows;
  sum.bytes += more.bytes;
  if (more.expected_rows) sum.expected_rows = sum.expected_rows.value_or(0) + *more.expected_rows;
  add_scaled(sum.time, more.time, 1);
  add_scaled(sum.holdup, more.holdup, 1);
  for (size_t index = 0; const StepStats& step : more.steps) {
    if (index == sum.steps.size()) sum.steps.push_back({step.name, step.kind});
    sum.steps[index++].seconds += step.seconds;
  }
}

}  // namespace

void add_scaled(Seconds& sum, const Seconds& more, double factor) {
  sum.busy += more.busy * factor;
  sum.input += more.input * factor;
  sum.memory += more.memory * factor;
  sum.order += more.order * factor;
  sum.cores += more.cores * factor;
  sum.output += more.output * factor;
}

double total(const Seconds& seconds) {
  return seconds.busy + seconds.input + seconds.memory + seconds.order + seconds.cores +
         seconds.output;
}

void append(Stats& whole, const Stats& part) {
  whole.cores = std::max(whole.cores, part.cores);
  whole.stages.insert(whole.stages.end(), part.stages.begin(), part.stages.end());
  whole.dropped_rows += part.dropped_rows;
  whole.skips += part.skips;
  whole.skipped.insert(whole.skipped.end(), part.skipped.begin(), part.skipped.end());
  if (std::pair(part.peak_bytes, part.budget_bytes) >
      std::pair(whole.peak_bytes, whole.budget_bytes)) {
    whole.budget_bytes = part.budget_bytes;
    whole.peak_bytes = part.peak_bytes;
  }
  whole.spilled_bytes += part.spilled_bytes;
  whole.nodes = std::max(whole.nodes, part.nodes);
  whole.handed_bytes += part.handed_bytes;
  whole.crossed_bytes += part.crossed_bytes;
}

void merge(Stats& whole, Stats part) {
  auto next = whole.stages.begin();
  for (const StageStats& stage : std::exchange(part.stages, {})) {
    auto same = std::ranges::find(next, whole.stages.end(), stage.name, &StageStats::name);
    if (same == whole.stages.end()) same = whole.stages.insert(next, {stage.name});
    add_stage(*same, stage);
    next = same + 1;
  }
  append(whole, part);
}

void set_consumer(Stats& stats, const ConsumerStats& consumer) {
  const auto at =
      std::ranges::lower_bound(stats.consumers, consumer.rank, {}, &ConsumerStats::rank);
  if (at != stats.consumers.end() && at->rank == consumer.rank) {
    *at = consumer;
  } else {
    stats.consumers.insert(at, consumer);
  }
}

int64_t Stats::retries() const {
  int64_t sum = 0;
  for (const StageStats& stage : stages) sum += stage.retries;
  return sum;
}

}  // namespace headrace
