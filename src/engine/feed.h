#pragma once

#include <cstdint>
#include <deque>
#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "engine/fetcher.h"
#include "engine/storage.h"
#include "engine/task_finder.h"
#include "os/event_loop.h"
#include "os/threads.h"
#include "plan/plan.h"
#include "position/place.h"

namespace headrace {

/// Keeps a pipeline supplied with its origin's tasks, finding them off the engine's thread and only
/// a little ahead of their use. It has their remote bytes fetched.
class Feed {
 public:
  struct Task {
    std::string descriptor;
    int64_t rows = 0;
    std::vector<Placed> stored;
    std::optional<Placed> room;  ///< These two make the task's Room.
    bool fetched = false;
    Waypoint from;
  };
  struct Supplied {
    SourceTask source;
    std::vector<Placed> stored;
    Waypoint from;
  };
  /// Estimates of all that it will give.
  struct Forecast {
    std::optional<int64_t> tasks;
    std::optional<int64_t> rows;
  };
  /// Told of new tasks, and with the last of them, of the failure that ended them, if any.
  using Listener = std::function<void(int64_t count, bool last, sched::Failure failure)>;

  /// `store` holds the blocks if the origin is stored. Calls `listener` on the loop's thread, maybe
  /// at once, and never after destruction.
  Feed(EventLoop& loop, ThreadPool& io, Fetcher& fetcher, const PhysicalPlan& plan,
       const Store* store, Epoch epoch, Waypoint from, Listener listener);
  /// This one has only the tasks that it is supplied with, and never ends.
  Feed(Fetcher& fetcher, const PhysicalPlan& plan, Listener listener);
  Feed(const Feed&) = delete;
  Feed& operator=(const Feed&) = delete;
  ~Feed() { stop_.request_stop(); }

  void supply(Supplied task);
  /// Call after each turn of the loop: bytes may have arrived, or room for more.
  void advance();
  /// The next of the tasks that the listener was told of.
  Task pop();
  [[nodiscard]] std::string describe(const std::string& descriptor) const;
  [[nodiscard]] bool is_remote() const { return files_ && files_->is_remote(); }
  /// Names the file whose bytes the next task waits for, if it does.
  [[nodiscard]] std::string awaited() const;
  /// Whether it has tasks to come that only the storage keeps back.
  [[nodiscard]] bool waits_for_storage() const {
    return told_ < tasks_.size() || (finder_ && !ended_);
  }
  /// With `asks`, it has the source's metadata read for a later call.
  Forecast forecast(bool asks);

 private:
  struct Queued : Supplied {
    std::shared_ptr<const Fetcher::Fetch> fetch;
  };

  void find_more();
  void add(TaskFinder::Found found);
  void start_fetches();

  Fetcher& fetcher_;
  Listener listener_;
  std::optional<Waypoint> from_;  // for the first task
  std::shared_ptr<const FileSystem> files_;
  std::stop_source stop_;
  std::optional<TaskFinder> finder_;
  std::unique_ptr<Source> reader_;  // only to describe the tasks that are supplied
  std::deque<Queued> tasks_;
  size_t told_ = 0;        // how many of them the listener knows of
  size_t started_ = 0;     // how many need no fetch started
  int64_t all_tasks_ = 0;  // these two count all that it has ever had
  int64_t all_rows_ = 0;
  bool ended_ = false;
  bool told_end_ = false;
  sched::Failure failure_;
};

}  // namespace headrace
