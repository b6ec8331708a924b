#pragma once

#include <cstdint>
#include <map>
#include <set>
#include <string>
#include <utility>
#include <vector>

#include "engine/feed.h"
#include "engine/protocol.h"
#include "sched/actions.h"

namespace headrace {

/// What has gone wrong in a pass without ending it: the tasks to try again, and what was skipped.
class Setbacks {
 public:
  struct Retry {
    Feed::Task source;
    Progress progress;
  };

  /// Returns the failure of a task whose attempt has a problem, or null if it is to be retried.
  sched::Failure judge(sched::TaskId task, const protocol::Done& done, Feed::Task source,
                       int32_t retries);
  Retry take_retry(sched::TaskId task);
  void forget(sched::TaskId task) { retries_.erase(task); }

  void add_skip(const std::string& note);
  [[nodiscard]] int64_t skips() const { return skips_; }
  [[nodiscard]] const std::vector<std::string>& skipped() const { return skipped_; }

  std::vector<std::string> take_warnings() { return std::exchange(warnings_, {}); }

 private:
  std::map<sched::TaskId, Retry> retries_;
  std::set<int32_t> retried_segments_;
  int64_t skips_ = 0;
  std::vector<std::string> skipped_;
  std::vector<std::string> warnings_;
};

/// `file` names what the task reads, and may be empty.
std::string describe_skip(sched::TaskId task, const protocol::Skipped& skipped,
                          const std::string& file);

}  // namespace headrace
