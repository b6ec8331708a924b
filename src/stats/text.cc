// Statistics as lines for a person to read.

#include <algorithm>
#include <ostream>

#include "stats/figures.h"
#include "stats/stats.h"

namespace headrace {
namespace {

using figures::count;
using figures::duration;
using figures::percent;

constexpr size_t kMostConsumersShown = 16;
constexpr double kSmallestShareShown = 0.005;

std::string step_lines(const StageStats& stage) {
  double seconds = 0;
  for (const StepStats& step : stage.steps) seconds += step.seconds;
  std::string text;
  for (const StepStats& step : stage.steps) {
    if (step.seconds <= seconds * kSmallestShareShown) continue;
    text += (text.empty() ? "  Work: " : ", ") + step.name + " " + percent(step.seconds / seconds);
  }
  return text.empty() ? text : text + "\n";
}

std::string stage_lines(const StageStats& stage, size_t number) {
  const Seconds& time = stage.time;
  std::string text =
      "Stage " + std::to_string(number) + " " + stage.name + ":\n  " + count(stage.rows, "row") +
      ", " + figures::size(stage.bytes) + ", in " + count(stage.blocks, "block") + " from " +
      count(stage.tasks, "task") + "\n  " + count(stage.workers, "worker") + ": busy " +
      duration(time.busy) + "; waited for input " + duration(time.input) + ", memory " +
      duration(time.memory) + ", order " + duration(time.order) + ", a core " +
      duration(time.cores) + ", demand " + duration(time.output) + "\n" + step_lines(stage);
  if (stage.retries > 0) text += "  Retries: " + count(stage.retries) + "\n";
  return text;
}

std::string consumer_line(const ConsumerStats& consumer, bool is_alone) {
  return (consumer.role == ConsumerRole::kWrite ? "Write" : "Consumer") +
         (is_alone ? "" : " " + std::to_string(consumer.rank)) + ": " +
         count(consumer.batches, "batch", "batches") + " in " + duration(consumer.seconds) +
         ", starved for " + percent(consumer.starved_share()) + "; batch delay P50 " +
         duration(consumer.p50_delay) + ", P95 " + duration(consumer.p95_delay) + ", longest " +
         duration(consumer.longest_delay) + ", first " + duration(consumer.first_delay) + "\n";
}

std::string consumer_lines(const Stats& stats) {
  const size_t all = stats.consumers.size();
  std::string text;
  for (size_t index = 0; index < std::min(all, kMostConsumersShown); ++index) {
    const ConsumerStats& consumer = stats.consumers[index];
    text += consumer_line(consumer, all == 1 && consumer.rank == 0 && !stats.equal);
  }
  if (all <= kMostConsumersShown) return text;
  return text + "and " + count(static_cast<int64_t>(all - kMostConsumersShown), "more consumer") +
         "\n";
}

std::string loss_lines(const Stats& stats) {
  std::string text;
  if (stats.dropped_rows > 0) {
    text += "Dropped to make the shares equal: " + count(stats.dropped_rows) + " rows\n";
  }
  if (stats.skips > 0) {
    text += "Skipped for their errors: " + count(stats.skips) + " blocks or files\n";
  }
  for (const std::string& note : stats.skipped) text += "  " + note + "\n";
  if (const int64_t unlisted = stats.skips - std::ssize(stats.skipped); unlisted > 0) {
    text += "  and " + count(unlisted) + " more\n";
  }
  return stats.failure.empty() ? text : text + "Failed: " + stats.failure + "\n";
}

}  // namespace

std::string Stats::to_string() const {
  if (stages.empty() && consumers.empty()) return {};
  std::string text;
  for (size_t number = 0; const StageStats& stage : stages) text += stage_lines(stage, ++number);
  text += consumer_lines(*this);
  if (nodes > 0) {
    const double share = static_cast<double>(crossed_bytes) /
                         static_cast<double>(std::max<int64_t>(handed_bytes, 1));
    text += "Nodes: " + count(nodes) + "; crossed between them: " + figures::size(crossed_bytes) +
            " of " + figures::size(handed_bytes) + " (" + percent(share, 2) + ")\n";
  }
  return text + loss_lines(*this) + "Memory: at most " + figures::size(peak_bytes) +
         " of a budget of " + figures::size(budget_bytes) + "\nSpilled" +
         (nodes > 0 ? " on the nodes: " : ": ") + figures::size(spilled_bytes) +
         "\nVerdict: " + verdict().text + "\n";
}

std::ostream& operator<<(std::ostream& out, const Stats& stats) { return out << stats.to_string(); }

}  // namespace headrace
