#include "sched/segment.h"

#include <algorithm>

namespace headrace::sched {
namespace {

/// Bounds the work done for nothing when the stream is cut short behind a slow task.
constexpr int64_t kOpenTasksPerWorker = 4;

}  // namespace

Segment::Segment(Resources& resources, PipelineId pipeline, int32_t index, SegmentConfig config,
                 SliceQueue* input, int64_t& skips_left, Headstart headstart)
    : resources_(resources),
      pipeline_(pipeline),
      index_(index),
      config_(config),
      input_(input),
      skips_left_(skips_left),
      trail_(std::move(headstart)) {}

void Segment::end_tasks(Failure failure) {
  source_ended_ = true;
  source_failure_ = std::move(failure);
}

Segment::Task* Segment::find(int64_t index) {
  if (index < oldest_ || index - oldest_ >= std::ssize(open_)) return nullptr;
  Task& task = open_[index - oldest_];
  return task.finished ? nullptr : &task;
}

void Segment::need(int64_t index, int64_t bytes) {
  Task* task = find(index);
  // A grant that is large enough has crossed with the request.
  if (task == nullptr || (task->grant && task->grant->extent->range().size >= bytes)) return;
  task->grant.reset();
  task->core = {};
  task->needed = whole_pages(std::max<int64_t>(bytes, 1));
  waiting_.insert(index);
}

void Segment::output(int64_t index, int64_t rows, int64_t bytes, Whence whence) {
  Task* task = find(index);
  if (task == nullptr) return;
  if (!task->grant || rows <= 0 || bytes <= 0 || bytes > task->grant->extent->range().size) {
    fault_ = std::make_shared<Error>(ErrorKind::kEngine, "a worker wrote a block without a grant");
    return;
  }
  Reservation grant = std::move(*task->grant);
  task->grant.reset();
  grant.extent->shrink(bytes);
  grant.memory.shrink(whole_pages(bytes));
  grant.ahead.shrink(whole_pages(bytes));
  Made made{std::make_shared<Block>(Block{grant.extent, std::move(grant.memory), rows, bytes}),
            trail_.steps(index, task->inputs, std::move(whence))};
  if (has_turn(index)) {
    emit(std::move(made));
  } else {
    ahead_bytes_ += made.block->charge.amount();
    task->outputs.push_back({std::move(made), std::move(grant.ahead)});
  }
  // Follows large blocks at once and small ones slowly, as a task's last is often short.
  offer_bytes_ = std::max(bytes + (bytes / 16), offer_bytes_ - (offer_bytes_ / 32));
  may_offer_.push_back(index);
}

void Segment::skip(int64_t index, Skip skip) {
  Task* task = find(index);
  if (task == nullptr) return;
  if (has_turn(index)) {
    tolerate(std::move(skip), task->origin_task);
  } else {
    task->outputs.push_back({std::move(skip), {}});
  }
}

void Segment::restart(int64_t index) {
  Task* task = find(index);
  if (task == nullptr) return;
  *task = {.origin_task = task->origin_task,
           .inputs = std::move(task->inputs),
           .outputs = std::move(task->outputs)};
  waiting_.erase(index);
  restarting_.push_back(index);
}

void Segment::finish(int64_t index, Failure failure) {
  Task* task = find(index);
  if (task == nullptr) return;
  failing_ |= failure != nullptr;
  *task = {.origin_task = task->origin_task,
           .outputs = std::move(task->outputs),
           .finished = true,
           .failure = std::move(failure)};
  waiting_.erase(index);
  --busy_workers_;
  release_in_order();
}

void Segment::release_in_order() {
  while (!open_.empty()) {
    Task& task = open_.front();
    if (task.grant) task.grant->ahead = {};
    for (; !task.outputs.empty(); task.outputs.pop_front()) {
      if (auto* made = std::get_if<Made>(&task.outputs.front().made)) {
        ahead_bytes_ -= made->block->charge.amount();
        emit(std::move(*made));
      } else {
        tolerate(std::get<Skip>(std::move(task.outputs.front().made)), task.origin_task);
      }
    }
    if (!task.finished || task.failure) return;
    open_.pop_front();
    ++oldest_;
  }
}

void Segment::emit(Made made) {
  int64_t rows = made.block->rows;
  if (config_.row_limit) rows = std::min(rows, *config_.row_limit - trail_.rows());
  if (rows <= 0 || fault_) return;
  ++stats_.blocks;
  stats_.rows += rows;
  stats_.bytes += made.block->bytes;
  try {
    Slice slice = trail_.follow(std::move(made.block), rows, std::move(made.steps));
    if (slice.rows > 0) output_.push(std::move(slice));
  } catch (const Error& error) {
    fault_ = std::make_shared<Error>(error);
  }
}

void Segment::tolerate(Skip skip, int64_t origin_task) {
  if (fault_ || trail_.rows() == config_.row_limit) return;
  if (skips_left_ == 0) {
    fault_ = std::move(skip.failure);
    return;
  }
  if (skips_left_ > 0) --skips_left_;
  tolerated_.push_back({pipeline_, std::move(skip.note), std::move(skip.failure), origin_task});
}

bool Segment::has_input() const {
  if (input_ == nullptr) return source_tasks_ > 0;
  const bool last_is_short = input_->closed() && !input_->failure();
  return !input_->empty() && (input_->rows() >= config_.batch_rows || last_is_short);
}

bool Segment::input_ended() const { return input_ != nullptr ? input_->closed() : source_ended_; }

bool Segment::settle(Actions& actions) {
  for (Tolerate& tolerated : std::exchange(tolerated_, {}))
    actions.emplace_back(std::move(tolerated));
  if (output_.closed()) return false;
  if (trail_.rows() == config_.row_limit) {
    close(nullptr, actions);
  } else if (fault_) {
    close(fault_, actions);
  } else if (!open_.empty() && open_.front().failure) {
    close(open_.front().failure, actions);
  } else if (open_.empty() && input_ended() && !has_input()) {
    const Failure& failure = input_ != nullptr ? input_->failure() : source_failure_;
    close(failure ? failure : trail_.check_end(), actions);
  }
  return output_.closed();
}

void Segment::close(Failure failure, Actions& actions) {
  for (int64_t index = oldest_; const Task& task : open_) {
    if (!task.finished) actions.emplace_back(Cancel{{pipeline_, index_, index}});
    ++index;
  }
  actions.emplace_back(Retire{pipeline_, index_});
  closed_at_ = next_origin_task();
  open_.clear();
  waiting_.clear();
  output_.close(std::move(failure));
}

void Segment::abandon(Actions& actions) {
  if (!output_.closed()) close(nullptr, actions);
  output_.clear();
}

bool Segment::hungry(Demand demand) const {
  // Memory that keeping order once took goes on being used, or workers would idle each time a long
  // task's output is released.
  return demand != Demand::kNone || output_.size() < config_.workers ||
         output_.bytes() + ahead_bytes_ < runway_;
}

bool Segment::has_turn(int64_t index) const { return index == oldest_ || !config_.ordered; }

bool Segment::has_core(int64_t index) const {
  return index == oldest_ || !config_.waits_for_cores || !config_.takes_cores ||
         resources_.cores.fits(1);
}

Lease Segment::take_core() { return resources_.cores.overdraw(config_.takes_cores ? 1 : 0); }

bool Segment::fits(int64_t index, int64_t bytes) const {
  return resources_.memory.fits(bytes) && (has_turn(index) || resources_.ahead.fits(bytes));
}

void Segment::grant(int64_t index, int64_t bytes, bool is_offer, Actions& actions) {
  std::shared_ptr<Extent> extent;
  try {
    extent = Extent::allocate(resources_.pages, bytes);
  } catch (const Error& error) {
    if (!is_offer) fault_ = std::make_shared<Error>(error);
    return;
  }
  actions.emplace_back(Grant{{pipeline_, index_, index}, extent});
  find(index)->grant = {std::move(extent), resources_.memory.overdraw(bytes),
                        resources_.ahead.overdraw(has_turn(index) ? 0 : bytes)};
}

void Segment::serve_waiting(Demand demand, bool& memory_short, Actions& actions) {
  while (!waiting_.empty()) {
    const int64_t index = *waiting_.begin();
    Task& task = *find(index);
    if (index != oldest_ || demand != Demand::kStarved) {
      if (memory_short || !has_core(index)) return;
      if (!fits(index, task.needed)) {
        memory_short = has_turn(index);
        return;
      }
    }
    waiting_.erase(waiting_.begin());
    task.core = take_core();
    grant(index, std::exchange(task.needed, 0), /*is_offer=*/false, actions);
  }
}

void Segment::start(int64_t index, bool again, Actions& actions) {
  Task* task = find(index);
  if (task == nullptr) return;
  task->core = take_core();
  Start start{{pipeline_, index_, index}, {}, again};
  for (const Slice& input : task->inputs) start.inputs.push_back(input.piece());
  actions.emplace_back(std::move(start));
  ++(again ? stats_.retries : stats_.tasks);
  may_offer_.push_back(index);
}

void Segment::start_tasks(Actions& actions) {
  while (!failing_ && waiting_.empty() && busy_workers_ < config_.workers && has_input()) {
    const int64_t index = oldest_ + std::ssize(open_);
    if (!has_core(index)) return;
    if (config_.ordered && std::ssize(open_) >= kOpenTasksPerWorker * config_.workers) return;
    const int64_t origin_task =
        input_ == nullptr ? index : input_->front().block->start.origin.task;
    Task& task = open_.emplace_back(Task{origin_task});
    if (input_ == nullptr) {
      --source_tasks_;
    } else {
      task.inputs =
          input_->take(config_.batch_rows > 0 ? std::min(config_.batch_rows, input_->rows())
                                              : input_->front().rows);
    }
    start(index, /*again=*/false, actions);
    ++busy_workers_;
  }
}

void Segment::schedule(Demand demand, bool& memory_short, Actions& actions) {
  demand_ = demand;
  if (demand != Demand::kNone) runway_ = std::max(runway_, ahead_bytes_);
  for (const int64_t index : std::exchange(restarting_, {})) start(index, /*again=*/true, actions);
  if (!output_.closed() && hungry(demand)) {
    serve_waiting(demand, memory_short, actions);
    start_tasks(actions);
    const int64_t bytes = whole_pages(offer_bytes_);
    for (const int64_t index : may_offer_) {
      const Task* task = find(index);
      // An offer is only a guess, so it must leave room for a task that turns out to need it.
      if (bytes > 0 && !memory_short && waiting_.empty() && task != nullptr && !task->grant &&
          fits(index, 2 * bytes)) {
        grant(index, bytes, /*is_offer=*/true, actions);
      }
    }
  }
  may_offer_.clear();
}

Demand Segment::demand(Demand downstream) const {
  if (output_.closed() || failing_) return Demand::kNone;
  if (has_input()) return Demand::kNone;
  return open_.empty() && downstream == Demand::kStarved ? Demand::kStarved : Demand::kWanted;
}

int32_t Occupancy::* Segment::obstacle() const {
  if (!hungry(demand_)) return &Occupancy::output;
  const int64_t index = waiting_.empty() ? oldest_ + std::ssize(open_) : *waiting_.begin();
  if (!has_core(index)) return &Occupancy::cores;
  if (waiting_.empty()) return &Occupancy::order;
  // Where half the budget lacks a block for each worker, no order of tasks would keep all at work.
  const int64_t bytes = open_[index - oldest_].needed;
  const bool has_room =
      resources_.memory.fits(bytes) && bytes <= resources_.ahead.limit() / config_.workers;
  return has_room && !fits(index, bytes) ? &Occupancy::order : &Occupancy::memory;
}

Occupancy Segment::occupancy() const {
  if (output_.closed()) return {};
  const auto waiting = static_cast<int32_t>(waiting_.size());
  const int32_t idle = config_.workers - busy_workers_;
  Occupancy now{.busy = busy_workers_ - waiting};
  now.*obstacle() += waiting + (has_input() ? idle : 0);
  if (!has_input() && !input_ended()) (hungry(demand_) ? now.input : now.output) += idle;
  return now;
}

std::optional<int64_t> Segment::next_origin_task() const {
  if (output_.closed()) return closed_at_;
  if (!open_.empty()) return open_.front().origin_task;
  if (input_ == nullptr) return oldest_;
  return input_->empty() ? std::nullopt : std::optional(input_->front().block->start.origin.task);
}

std::optional<int64_t> Segment::oldest() const {
  return open_.empty() ? std::nullopt : std::optional(oldest_);
}

}  // namespace headrace::sched
