#include "engine/task_sequence.h"

#include <algorithm>

#include "os/interrupt.h"

namespace headrace {
namespace {

/// Tasks are shuffled among this many, all of which must be found before the first can run.
constexpr size_t kTasksShuffledTogether = 16384;

class PassTasks final : public TaskFeed {
 public:
  PassTasks(std::unique_ptr<TaskFeed> tasks, const Origin& origin, int64_t first_task)
      : tasks_(std::move(tasks)),
        order_(origin.order),
        rows_left_(rows_wanted(origin)),
        to_pass_over_(first_task) {}

  std::optional<SourceTask> next() override {
    for (; to_pass_over_ > 0 && in_order(); --to_pass_over_) throw_if_interrupted();
    return to_pass_over_ > 0 ? std::nullopt : in_order();
  }

 private:
  std::optional<SourceTask> within_limit() {
    std::optional<SourceTask> task = rows_left_ > 0 ? tasks_->next() : std::nullopt;
    if (!task) rows_left_ = 0;
    if (task && task->rows != kUnknownRows) {
      task->rows = std::min(task->rows, rows_left_);
      rows_left_ -= task->rows;
    }
    return task;
  }

  std::optional<SourceTask> in_order() {
    if (!order_) return within_limit();
    const TaskOrder order = *order_;
    while (group_.empty() && rows_left_ > 0) {
      while (group_.size() < kTasksShuffledTogether) {
        throw_if_interrupted();
        std::optional<SourceTask> task = within_limit();
        if (!task) break;
        group_.push_back(std::move(*task));
      }
      keep_lane(group_, order, groups_++);
    }
    if (group_.empty()) return std::nullopt;
    SourceTask task = std::move(group_.back());
    group_.pop_back();
    return task;
  }

  std::unique_ptr<TaskFeed> tasks_;
  std::optional<TaskOrder> order_;
  int64_t rows_left_;
  int64_t to_pass_over_;
  std::vector<SourceTask> group_;
  uint64_t groups_ = 0;
};

}  // namespace

SourceSpec source_for_pass(const Origin& origin, Epoch epoch) {
  SourceSpec spec = for_epoch(std::get<SourceSpec>(origin.input), epoch);
  // Small files share tasks, which would otherwise be the same neighbours in every epoch.
  if (Listing* listing = listing_of(spec);
      listing != nullptr && origin.order && !origin.row_limit) {
    shuffle(listing->files, origin.order->seed);
  }
  return spec;
}

std::unique_ptr<TaskFeed> tasks_for_pass(std::unique_ptr<TaskFeed> tasks, const Origin& origin,
                                         int64_t first_task) {
  return std::make_unique<PassTasks>(std::move(tasks), origin, first_task);
}

}  // namespace headrace
