#include "engine/feed.h"

#include <algorithm>

#include "engine/protocol.h"
#include "engine/task_sequence.h"
#include "os/wire.h"

namespace headrace {
namespace {

constexpr size_t kTasksAhead = 64;

}  // namespace

Feed::Feed(EventLoop& loop, ThreadPool& io, Fetcher& fetcher, const PhysicalPlan& plan,
           const Store* store, Epoch epoch, Waypoint from, Listener listener)
    : fetcher_(fetcher), listener_(std::move(listener)), from_(from) {
  const Origin& origin = plan.origin;
  if (const auto* spec = std::get_if<SourceSpec>(&origin.input)) {
    files_ = open_file_system(spec->file_system);
    finder_.emplace(loop, io, plan, epoch, from.task, std::bind_front(&Feed::add, this));
    find_more();
    return;
  }
  if (std::holds_alternative<StoredInput>(origin.input)) {
    for (Placed& block : blocks_for_pass(store->blocks, origin, epoch, from.task)) {
      supply({.stored = {std::move(block)}});
    }
  } else if (from.task > 0) {
    throw Error(ErrorKind::kInvalid,
                "cannot resume: the state was saved where several nodes shared " + origin.name +
                    ", and only a cluster can go on from it");
  } else {
    supply({.source = {wire::encode(protocol::DerivedTask{epoch})}});
  }
  ended_ = true;
  advance();
}

Feed::Feed(Fetcher& fetcher, const PhysicalPlan& plan, Listener listener)
    : fetcher_(fetcher), listener_(std::move(listener)) {
  if (const auto* spec = std::get_if<SourceSpec>(&plan.origin.input)) {
    files_ = open_file_system(spec->file_system);
    reader_ = open_source(*spec, plan.block_bytes);
  }
}

void Feed::supply(Supplied task) {
  ++all_tasks_;
  int64_t rows = task.source.rows;
  for (const Placed& block : task.stored) rows += block.rows;
  all_rows_ = rows > kUnknownRows - all_rows_ ? kUnknownRows : all_rows_ + rows;
  tasks_.push_back({std::move(task)});
}

Feed::Forecast Feed::forecast(bool asks) {
  std::optional<int64_t> tasks;
  if (ended_) {
    tasks = all_tasks_;
  } else if (const auto estimate = finder_ && asks ? finder_->estimate() : std::nullopt) {
    tasks = std::max(*estimate, all_tasks_ + 1);
  }
  if (!tasks || all_rows_ == 0 || all_rows_ == kUnknownRows) return {tasks};
  return {tasks, ended_ ? all_rows_ : scaled(all_rows_, *tasks, all_tasks_)};
}

void Feed::find_more() {
  if (finder_ && tasks_.size() < kTasksAhead) finder_->find_more();
}

void Feed::add(TaskFinder::Found found) {
  ended_ = found.last;
  failure_ = std::move(found.failure);
  for (SourceTask& task : found.tasks) supply({std::move(task)});
  find_more();
}

void Feed::start_fetches() {
  for (; started_ < tasks_.size(); ++started_) {
    Queued& task = tasks_[started_];
    if (!fetcher_.takes(size_of(task.source.remote))) continue;
    task.fetch = fetcher_.start(files_, task.source.remote, stop_.get_token());
    // The next to run cannot wait for room, which other pipelines may hold for ever.
    if (!task.fetch && started_ > 0) return;
  }
}

void Feed::advance() {
  start_fetches();
  const size_t before = told_;
  while (told_ < started_ && (!tasks_[told_].fetch || tasks_[told_].fetch->requests_left == 0)) {
    ++told_;
  }
  const bool last = ended_ && told_ == tasks_.size() && !std::exchange(told_end_, true);
  if (told_ > before || last) listener_(static_cast<int64_t>(told_ - before), last, failure_);
}

Feed::Task Feed::pop() {
  Queued next = std::move(tasks_.front());
  tasks_.pop_front();
  --told_;
  --started_;
  find_more();
  const bool fetched = next.fetch && !next.fetch->failed;
  return {
      std::move(next.source.descriptor),
      next.source.rows,
      std::move(next.stored),
      fetched ? next.fetch->room : fetcher_.window(size_of(next.source.remote), next.source.lanes),
      fetched,
      std::exchange(from_, std::nullopt).value_or(std::move(next.from))};
}

std::string Feed::awaited() const {
  if (told_ < tasks_.size()) return describe(tasks_[told_].source.descriptor);
  return finder_ ? finder_->awaited() : std::string();
}

std::string Feed::describe(const std::string& descriptor) const {
  const Source* source = finder_ ? &finder_->source() : reader_.get();
  return source != nullptr ? source->describe(descriptor) : std::string();
}

}  // namespace headrace
