#pragma once

#include <chrono>
#include <cstdint>
#include <deque>
#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <utility>
#include <vector>

#include "engine/feed.h"
#include "engine/gpus.h"
#include "engine/peer.h"
#include "os/launcher.h"
#include "sched/scheduler.h"
#include "stats/timeline.h"

namespace headrace {

class UdfHost;

/// Starts, reuses and supervises workers, and relays what they report to the scheduler.
///
/// A worker is a thread if its segment is all native and a process otherwise; both speak the same
/// protocol. It serves one segment until that retires, and then waits for another, so later passes
/// find its imports done and its pages mapped.
///
/// A process that has several tasks at once has a lane for each: a connection and a thread, which
/// is a worker like any other to the scheduler.
class Workers {
 public:
  /// Each hears nothing of a task that was cancelled.
  struct Listener {
    /// A worker's death comes as a retriable Problem. The task's source is handed back.
    std::function<void(sched::TaskId, const protocol::Done&, Feed::Task)> done;
    std::function<void(sched::TaskId, const protocol::Skipped&)> skipped;
    std::function<void(sched::TaskId, const protocol::FromUpstream&)> upstream;
    /// Given the seconds of each part of a worker's StepClock.
    std::function<void(sched::TaskId, std::span<const double>)> worked;
  };
  /// What the engine's owner provides. All but `gpus` may be null.
  struct Means {
    Launcher* launcher = nullptr;
    UdfHost* host = nullptr;  ///< With it, the users' functions run on threads.
    Gpus* gpus = nullptr;
    Timeline* timeline = nullptr;
  };
  struct Warning {
    sched::PipelineId pipeline;
    std::string text;
  };

  Workers(EventLoop& loop, Storage& storage, const protocol::Welcome& welcome, Means means,
          sched::Scheduler& scheduler, Listener listener);
  ~Workers();

  /// Prepares for a pipeline's tasks, and starts the workers that its segments want from the start.
  void open(sched::PipelineId pipeline, const std::shared_ptr<const PhysicalPlan>& plan);
  /// Throws Error if no worker can be had.
  void run(sched::TaskId task, Feed::Task source, const std::vector<sched::Piece>& inputs,
           const Progress& progress);
  void grant(sched::TaskId task, std::shared_ptr<const Extent> extent);
  void cancel(sched::TaskId task);
  void retire(sched::PipelineId pipeline, int32_t segment);

  /// Kills processes that have not stopped when told to. Returns whether any has yet to.
  bool enforce_deadlines();
  /// Returns, once, what the user should be told of the workers that were started.
  std::optional<Warning> take_warning() { return std::exchange(warning_, std::nullopt); }
  /// The descriptor of a running task of a first segment.
  [[nodiscard]] std::string descriptor_of(sched::TaskId task) const;

 private:
  struct Process;
  struct Worker;
  using SegmentKey = std::pair<sched::PipelineId, int32_t>;
  struct Crew {
    std::shared_ptr<const PhysicalPlan> plan;
    std::deque<Worker*> idle;
  };

  /// Adds a thread, or all the lanes of a process, to the crew's idle workers.
  void hire(SegmentKey key, Crew& crew);
  Worker& start_thread_worker();
  Worker& start_process(const std::string& launch, int32_t lanes, std::vector<Fd>& far_ends);
  std::unique_ptr<Worker> connect(Fd socket);
  void dismiss(Worker& worker);
  /// Gives a process, whose segment has ended, a moment to finish its task or to exit.
  void await_end(Worker& worker);
  /// Makes sure that the worker gets no new task.
  void withdraw(Worker& worker);
  void on_readable(Worker& worker);
  void on_report(Worker& worker, const protocol::Request& report);
  /// These put what a worker has just ended on the timeline, if there is one.
  static void record_wait(Worker& worker);
  static void record_task(Worker& worker);
  void on_exit(Process& process);
  void remove(Worker& worker);

  EventLoop& loop_;
  Storage& storage_;
  const protocol::Welcome& welcome_;
  Means means_;
  sched::Scheduler& scheduler_;
  Listener listener_;
  std::map<Worker*, std::unique_ptr<Worker>> all_;
  std::map<SegmentKey, Crew> crews_;
  std::map<sched::TaskId, Worker*> running_;
  std::map<Worker*, std::chrono::steady_clock::time_point> deadlines_;
  std::vector<Worker*> spare_processes_;
  std::vector<Worker*> spare_threads_;
  std::optional<Warning> warning_;
};

}  // namespace headrace
