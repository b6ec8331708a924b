#include "engine/task_finder.h"

#include <chrono>

#include "engine/protocol.h"
#include "engine/task_sequence.h"
#include "os/interrupt.h"

namespace headrace {
namespace {

constexpr size_t kMostTasksAtOnce = 256;
constexpr std::chrono::milliseconds kLongestSearch{2};

}  // namespace

/// One I/O thread at a time calls `find`. Another may meanwhile use the source's const methods.
struct TaskFinder::Search {
  Found find() {
    Found found;
    const auto deadline = std::chrono::steady_clock::now() + kLongestSearch;
    try {
      if (!feed) feed = tasks_for_pass(source->tasks(), origin, first_task);
      do {
        std::optional<SourceTask> task = feed->next();
        found.last = !task;
        if (!task) break;
        found.tasks.push_back(std::move(*task));
      } while (found.tasks.size() < kMostTasksAtOnce &&
               std::chrono::steady_clock::now() < deadline);
    } catch (const std::exception& error) {
      found.last = true;
      found.failure = protocol::Problem::of(error).failure();
    }
    return found;
  }

  std::unique_ptr<Source> source;
  Origin origin;  // without its input
  int64_t first_task = 0;
  std::unique_ptr<TaskFeed> feed;
};

TaskFinder::TaskFinder(EventLoop& loop, ThreadPool& io, const PhysicalPlan& plan, Epoch epoch,
                       int64_t first_task, std::function<void(Found)> listener)
    : loop_(loop),
      io_(io),
      listener_(std::move(listener)),
      search_(std::make_shared<Search>(
          Search{open_source(source_for_pass(plan.origin, epoch), plan.block_bytes),
                 {.row_limit = plan.origin.row_limit, .order = plan.origin.order},
                 first_task})) {}

const Source& TaskFinder::source() const { return *search_->source; }

std::optional<int64_t> TaskFinder::estimate() {
  if (std::exchange(was_asked_, true)) return estimate_;
  io_.submit(
      [&loop = loop_, search = search_, alive = std::weak_ptr(alive_), stop = stop_.get_token()] {
        try {
          const Interruptible abandoned(stop);
          const int32_t lanes = search->origin.order ? search->origin.order->lanes : 1;
          loop.post([alive, tasks = (search->source->layout().tasks / lanes) - search->first_task] {
            if (const auto finder = alive.lock()) (*finder)->estimate_ = tasks;
          });
        } catch (const std::exception&) {  // NOLINT(*-empty-catch): the search reports it
        }
      });
  return std::nullopt;
}

void TaskFinder::find_more() {
  if (!std::exchange(may_search_, false)) return;
  io_.submit(
      [&loop = loop_, search = search_, alive = std::weak_ptr(alive_), stop = stop_.get_token()] {
        const Interruptible abandoned(stop, [&](const std::string& name, auto /*so_far*/) {
          loop.post([alive, name] {
            if (const auto finder = alive.lock()) (*finder)->awaited_ = name;
          });
        });
        loop.post([alive, found = search->find()]() mutable {
          const auto finder = alive.lock();
          if (!finder) return;
          (*finder)->may_search_ = !found.last;
          (*finder)->awaited_.clear();
          (*finder)->listener_(std::move(found));
        });
      });
}

}  // namespace headrace
