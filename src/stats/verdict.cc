// Finds a pass's bottleneck: first whether the consumers waited at all, and then for what.

#include <algorithm>
#include <functional>
#include <utility>

#include "stats/figures.h"
#include "stats/stats.h"

namespace headrace {
namespace {

using figures::count;
using figures::percent;

constexpr double kShortestPass = 0.05;
/// A consumer that is starved for less of its time sets the pace itself.
constexpr double kKeptFed = 0.15;
/// Ending waits that are this much of the hold-up makes a pass half as fast again.
constexpr double kCostlyWaits = 1.0 / 3;
constexpr double kNearlyAll = 0.85;

bool is_mostly_start(const ConsumerStats& consumer) {
  return consumer.batches == 0 || 2 * consumer.first_delay >= consumer.seconds;
}

/// The wait for the first batch does not count, unless it is most of the pass.
double hunger(const ConsumerStats& consumer) {
  if (is_mostly_start(consumer)) return consumer.starved_share();
  return std::max(consumer.starved_seconds - consumer.first_delay, 0.0) /
         (consumer.seconds - consumer.first_delay);
}

double own_seconds(const ConsumerStats& consumer) {
  return consumer.seconds - consumer.starved_seconds;
}

std::string advice_to(const ConsumerStats& consumer) {
  if (consumer.role == ConsumerRole::kWrite) {
    return " Write fewer columns, use a faster codec, format or storage, or add cores.";
  }
  if (consumer.role == ConsumerRole::kCollect) {
    return " Keep fewer rows or columns, or raise object_store_memory if they went to disk.";
  }
  if (2 * consumer.batching_seconds >= own_seconds(consumer)) {
    return " Its time went on joining and shuffling rows: use shuffle() in place of a local "
           "shuffle, or batches that are smaller than a block.";
  }
  return " Speed up the loop that takes the batches, or move work from it into map_batches. "
         "Converting them, as to pandas or rows, is part of that, and costs less in large batches.";
}

/// What a faster pipeline would still save.
std::string note_on_start(const Stats& stats, const ConsumerStats& consumer) {
  if (consumer.first_delay < kKeptFed * consumer.seconds)
    return " A faster pipeline would not help.";
  const auto sorts = [](const StageStats& stage) {
    return std::ranges::count(stage.steps, StepKind::kRearrange, &StepStats::kind) > 0;
  };
  const auto found = std::ranges::find_if(stats.stages, sorts);
  return " But the first batch took " + percent(consumer.first_delay / consumer.seconds) +
         " of the pass, " +
         (found == stats.stages.end() ? "while the pipeline started."
                                      : "in " + found->name + " and the stages before it.");
}

std::optional<Verdict> blame_consumer(const Stats& stats) {
  if (stats.consumers.empty()) return std::nullopt;
  // One that has only just started, or that has run ahead and left, says little of the pipeline.
  std::vector<ConsumerStats> lasting = stats.consumers;
  const double longest = std::ranges::max(lasting, {}, &ConsumerStats::seconds).seconds;
  std::erase_if(lasting, [&](const ConsumerStats& each) { return each.seconds < longest / 2; });
  const ConsumerStats slowest = std::ranges::max(lasting, {}, own_seconds);
  const auto is_far_quicker = [&](const ConsumerStats& each) {
    return each.batches > 0 &&
           own_seconds(each) * static_cast<double>(slowest.rows) <=
               (1 - kKeptFed) * own_seconds(slowest) * static_cast<double>(each.rows);
  };
  const std::string advice = advice_to(slowest) + note_on_start(stats, slowest);
  if (stats.equal && hunger(slowest) < kKeptFed &&
      std::ranges::any_of(stats.consumers, is_far_quicker)) {
    const std::string name = "consumer " + std::to_string(slowest.rank);
    return Verdict{Bottleneck::kConsumer, name,
                   "The bottleneck is " + name +
                       ": it is slower than the others, and has an equal share." + advice};
  }
  const double waited = hunger(std::ranges::max(lasting, {}, hunger));
  if (waited >= kKeptFed) return std::nullopt;
  const bool are_many = stats.consumers.size() > 1 || stats.equal;
  const std::string name = slowest.role == ConsumerRole::kWrite ? "the write"
                           : are_many                           ? "the consumers"
                                                                : "the consumer";
  return Verdict{Bottleneck::kConsumer, name,
                 "The bottleneck is " + name +
                     ", which after the first batch waited for rows for " + percent(waited) +
                     " of the time." + advice};
}

/// How to give a stage more workers, if it has fewer at work than the machine has cores.
std::string wider(const Stats& stats, const StageStats& stage, bool is_read) {
  if (stage.tasks < stage.workers && stats.nodes <= 1) {
    return " It had only " + count(stage.tasks, "task") + " for " + count(stage.workers, "worker") +
           (is_read ? ": store the data as more files or row groups."
                    : ": give it more, with override_num_blocks, repartition or a smaller "
                      "batch_size.");
  }
  if (stage.workers >= stats.cores) return {};
  return " It had " + count(stage.workers, "worker") + " on " + count(stats.cores, "core") +
         ": raise its concurrency, or lower its num_cpus.";
}

std::string advice_for(const Stats& stats, const StageStats& stage, const StepStats& step) {
  switch (step.kind) {
    case StepKind::kRead:
      if (std::string more = wider(stats, stage, /*is_read=*/true); !more.empty()) return more;
      return " Read fewer columns or rows, keep the rows between epochs with materialize(), or add "
             "cores. For files, `headrace inspect` tells whether they are laid out badly.";
    case StepKind::kFunction: {
      if (std::string more = wider(stats, stage, /*is_read=*/false); !more.empty()) return more;
      const bool takes_rows = step.name.starts_with("Map(") || step.name.starts_with("FlatMap(") ||
                              step.name.starts_with("Filter(");
      return std::string(takes_rows ? " It is called for each row: map_batches or an expression is "
                                      "many times as fast."
                                    : " Make it faster, or add cores.") +
             " If it mostly waits, as for a server, raise its concurrency above the cores.";
    }
    case StepKind::kRearrange:
      return stats.spilled_bytes > 0
                 ? " " + figures::size(stats.spilled_bytes) +
                       " went to disk: raise object_store_memory, or drop columns before it."
                 : " Drop columns or rows before it, or keep its result with materialize().";
    case StepKind::kSetUp:
      return " Its workers took long to start, load their functions and construct their classes: "
             "give a pass more rows, or keep its result with materialize().";
    case StepKind::kHandOver:
      return " The rows move as fast as they can be copied: make them smaller, or add cores.";
    case StepKind::kBuiltIn:
      break;
  }
  return " Drop rows before it, or add cores.";
}

Verdict blame_work(const Stats& stats, const StageStats& stage, const std::string& share) {
  StepStats step{stage.name, StepKind::kFunction};
  for (const StepStats& each : stage.steps)
    step = std::ranges::max(step, each, {}, &StepStats::seconds);
  const bool is_own = step.kind != StepKind::kSetUp && step.kind != StepKind::kHandOver;
  const std::string subject = is_own ? step.name : stage.name;
  const auto only_reads = [](const StepStats& each) {
    return each.kind != StepKind::kFunction && each.kind != StepKind::kRearrange;
  };
  const bool is_read =
      step.kind == StepKind::kRead ||
      (step.kind == StepKind::kHandOver && std::ranges::all_of(stage.steps, only_reads));
  return {is_read ? Bottleneck::kRead : Bottleneck::kTransform, subject,
          "The bottleneck is " + std::string(is_read ? "the read, " : "") + subject +
              ": its stage caused " + share + " of the wait for rows." +
              advice_for(stats, stage, step)};
}

Verdict blame_stage(const Stats& stats, const Seconds& all) {
  const auto most = [&](auto of) -> const StageStats& {
    return *std::ranges::max_element(stats.stages, {},
                                     [&](const StageStats& stage) { return of(stage.holdup); });
  };
  const auto share = [&](double seconds) { return percent(seconds / total(all)); };
  if (all.memory + all.order >= kCostlyWaits * total(all)) {
    if (all.memory >= all.order) {
      const std::string& name = most(std::mem_fn(&Seconds::memory)).name;
      return {Bottleneck::kMemory, name,
              "The bottleneck is the memory budget of " + figures::size(stats.budget_bytes) +
                  ": workers of " + name + " waited for room, which caused " + share(all.memory) +
                  " of the wait for rows. Raise object_store_memory, or make blocks and batches "
                  "smaller."};
    }
    const std::string& name = most(std::mem_fn(&Seconds::order)).name;
    return {Bottleneck::kOrder, name,
            "The bottleneck is keeping the order: workers of " + name +
                " waited behind a slow or long task, which caused " + share(all.order) +
                " of the wait for rows. Set preserve_order to false, or make its tasks shorter "
                "and more even."};
  }
  const StageStats& stage = most([](const Seconds& held) { return held.busy + held.input; });
  const std::string caused = share(stage.holdup.busy + stage.holdup.input);
  if (stage.holdup.busy >= stage.holdup.input) return blame_work(stats, stage, caused);
  const std::string source = stage.name.substr(0, stage.name.find("->"));
  return {Bottleneck::kRead, source,
          "The bottleneck is the read, " + source + ": its storage caused " +
              share(stage.holdup.input) +
              " of the wait for rows. Read fewer columns, store fewer and larger files, run nearer "
              "to the storage, or keep the rows between epochs with materialize()."};
}

/// Workers take a second or so to start, which would be the verdict on every short trial of a long
/// job. So it is taken out, unless it is nearly all of the pass.
Stats without_set_up(const Stats& stats) {
  Stats steady = stats;
  double longest = 0;
  for (StageStats& stage : steady.stages) {
    const auto step = std::ranges::find(stage.steps, StepKind::kSetUp, &StepStats::kind);
    if (step == stage.steps.end()) continue;
    const int64_t starters = std::max<int64_t>(std::min<int64_t>(stage.workers, stage.tasks), 1);
    const double seconds = std::exchange(step->seconds, 0) / static_cast<double>(starters);
    stage.holdup.busy -= std::min(seconds, stage.holdup.busy);
    longest = std::max(longest, seconds);
  }
  if (longest >= kNearlyAll * stats.seconds) return stats;
  for (ConsumerStats& consumer : steady.consumers) {
    const double start = std::min({longest, consumer.first_delay, consumer.starved_seconds});
    for (double* seconds : {&consumer.seconds, &consumer.starved_seconds, &consumer.first_delay}) {
      *seconds -= start;
    }
  }
  return steady;
}

std::optional<Verdict> blame_pipeline(const Stats& stats) {
  Seconds all;
  for (const StageStats& stage : stats.stages) add_scaled(all, stage.holdup, 1);
  ConsumerStats hungriest;
  for (const ConsumerStats& each : stats.consumers) {
    hungriest = std::ranges::max(hungriest, each, {}, &ConsumerStats::starved_seconds);
  }
  if (stats.equal && total(all) < hungriest.starved_seconds / 2) {
    return Verdict{Bottleneck::kConsumer, "another consumer",
                   "The bottleneck is another consumer: with equal shares, all keep to the pace of "
                   "the slowest, or wait for one that has not started. Speed that one up, or split "
                   "without equal=True."};
  }
  if (total(all) <= 0) return std::nullopt;
  Verdict found = blame_stage(stats, all);
  if (hungriest.seconds > 2 * hungriest.starved_seconds) {
    found.text += " That can save at most the " + percent(hungriest.starved_share()) +
                  " of the time in which rows were waited for.";
  }
  return found;
}

}  // namespace

Verdict Stats::verdict() const {
  if (!failure.empty()) return {.text = "The pass failed before its bottleneck was known."};
  if (seconds >= kShortestPass) {
    const Stats steady = without_set_up(*this);
    if (std::optional<Verdict> found = blame_consumer(steady)) return *found;
    if (std::optional<Verdict> found = blame_pipeline(steady)) return *found;
  }
  return {.text = "The pass was too short to have a bottleneck."};
}

}  // namespace headrace
