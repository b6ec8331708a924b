#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <stop_token>
#include <string>
#include <vector>

#include "os/event_loop.h"
#include "os/threads.h"
#include "plan/plan.h"
#include "sched/actions.h"

namespace headrace {

/// Finds the tasks of one pass over a source, a few at a time, off the loop's thread.
class TaskFinder {
 public:
  struct Found {
    std::vector<SourceTask> tasks;
    bool last = false;
    sched::Failure failure;
  };

  /// Calls `listener` on the loop's thread, and never after destruction.
  TaskFinder(EventLoop& loop, ThreadPool& io, const PhysicalPlan& plan, Epoch epoch,
             int64_t first_task, std::function<void(Found)> listener);
  TaskFinder(const TaskFinder&) = delete;
  TaskFinder& operator=(const TaskFinder&) = delete;
  ~TaskFinder() { stop_.request_stop(); }

  /// Does nothing while a search is under way, or after the last.
  void find_more();
  /// About how many tasks the pass has. The first call begins to find that out, and gets nothing.
  std::optional<int64_t> estimate();
  [[nodiscard]] const Source& source() const;
  /// Names the file that the search waits for, if it does.
  [[nodiscard]] const std::string& awaited() const { return awaited_; }

 private:
  struct Search;

  EventLoop& loop_;
  ThreadPool& io_;
  std::function<void(Found)> listener_;
  std::stop_source stop_;
  std::shared_ptr<Search> search_;
  std::shared_ptr<TaskFinder*> alive_ = std::make_shared<TaskFinder*>(this);
  bool may_search_ = true;
  std::string awaited_;
  bool was_asked_ = false;
  std::optional<int64_t> estimate_;
};

}  // namespace headrace
