#include "engine/setbacks.h"

#include <limits>

namespace headrace {
namespace {

constexpr int64_t kMostWarned = 10;
constexpr int64_t kMostListed = 10'000;

}  // namespace

sched::Failure Setbacks::judge(sched::TaskId task, const protocol::Done& done, Feed::Task source,
                               int32_t retries) {
  protocol::Problem problem = done.problem.value_or(protocol::Problem{});
  Progress progress = done.progress;
  if (progress.failures < std::numeric_limits<int32_t>::max() - 1) ++progress.failures;
  if (!done.retriable || !allows_retry(retries, progress.failures)) {
    if (problem.kind == ErrorKind::kWorkerDied && progress.failures > 1) {
      problem.message += ", in the last of " + std::to_string(progress.failures) + " attempts";
    }
    return problem.failure();
  }
  retries_[task] = {std::move(source), progress};
  if (retried_segments_.insert(task.segment).second) {
    warnings_.push_back("A task is being tried again, because " + problem.message +
                        ". stats() counts this stage's retries.");
  }
  return nullptr;
}

Setbacks::Retry Setbacks::take_retry(sched::TaskId task) {
  Retry retry = std::move(retries_.at(task));
  forget(task);
  return retry;
}

void Setbacks::add_skip(const std::string& note) {
  if (++skips_ <= kMostListed) skipped_.push_back(note);
  if (skips_ <= kMostWarned) warnings_.push_back("Skipped " + note);
  if (skips_ == kMostWarned + 1) warnings_.emplace_back("More is being skipped: stats() lists it.");
}

std::string describe_skip(sched::TaskId task, const protocol::Skipped& skipped,
                          const std::string& file) {
  if (!skipped.rows) return "a file, or the rest of it: " + skipped.problem.message;
  const auto rows = [](int64_t count) {
    return std::to_string(count) + (count == 1 ? " row" : " rows");
  };
  const std::string part =
      skipped.delivered > 0 ? "the rest, after " + rows(skipped.delivered) + " of output, of " : "";
  return part + "a block of " + rows(*skipped.rows) + " in task " + std::to_string(task.index) +
         (file.empty() ? "" : ", which reads " + file) + ": " + skipped.problem.message;
}

}  // namespace headrace
