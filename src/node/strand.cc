#include "node/strand.h"

#include <arrow/table.h>

#include "block/digest.h"
#include "block/ipc.h"

namespace headrace::cluster {
namespace {

/// Undoes what the pipeline's own trail has made of it.
sched::Whence whence_of(const Dealt& dealt) {
  const Waypoint start = dealt.before.value_or(Place{}).origin;
  const Waypoint next = dealt.after.value_or(Place{}).origin;
  return {start, next != start, next.task > start.task};
}

}  // namespace

Strand::Strand(Means means, uint64_t id, OpenStrand order)
    : means_(means), id_(id), outcome_(order.outcome) {
  try {
    pipeline_ = means.executor.start(std::make_shared<PhysicalPlan>(std::move(order.plan)), *this);
  } catch (const std::exception& error) {
    failure_ = protocol::Problem::of(error).failure();
  }
}

Strand::~Strand() {
  if (pipeline_) means_.executor.stop(*pipeline_);
}

void Strand::run(RunUnit order) {
  std::vector<Ref> inputs;
  for (const Task& task : order.tasks)
    inputs.insert(inputs.end(), task.inputs.begin(), task.inputs.end());
  const int64_t first = std::exchange(tasks_, tasks_ + std::ssize(order.tasks));
  units_.push_back({std::move(order), means_.depot.obtain(std::move(inputs)), first, tasks_});
  most_units_ = std::max(most_units_, units_.size());
}

void Strand::deliver(Placed placed, const Dealt& dealt) {
  deliveries_.push_back({std::move(placed), dealt});
}

void Strand::tolerate(const sched::Tolerate& tolerated) {
  skips_.emplace(tolerated.origin_task,
                 Skipped{protocol::Problem::of(*tolerated.failure), tolerated.note});
}

void Strand::warn(std::string text) { report(protocol::Notice{std::move(text)}); }

void Strand::fail(const sched::Failure& failure) { failure_ = failure; }

void Strand::report(decltype(Report::news) news, bool is_urgent) {
  means_.outbox.send(Report{id_, std::move(news)}, is_urgent);
}

bool Strand::supply() {
  const size_t before = supplied_;
  for (; supplied_ < units_.size() && units_[supplied_].inputs->is_ready(); ++supplied_) {
    Unit& unit = units_[supplied_];
    if (const auto& problem = unit.inputs->problem) {
      if (supplied_ == 0) failure_ = problem->failure();
      break;
    }
    auto rows = unit.inputs->rows.begin();
    for (Task& task : std::exchange(unit.order.tasks, {})) {
      const auto first = std::exchange(rows, rows + std::ssize(task.inputs));
      means_.executor.supply(pipeline_.value_or(0),
                             {std::move(task.source), {first, rows}, std::move(task.from)});
    }
    unit.inputs.reset();
  }
  return supplied_ > before;
}

void Strand::finish_unit(std::optional<protocol::Problem> problem) {
  Finished finished{std::move(problem)};
  if (pipeline_) {
    finished.stats = means_.executor.stats(*pipeline_);
    finished.empty_schema = means_.executor.empty_schema(*pipeline_);
  }
  for (StageStats& stage : finished.stats.stages) stage.expected_rows.reset();  // of its units only
  finished.stats.spilled_bytes += spilled_;
  // A call between nodes is dear, so the news of several units goes in one.
  const bool is_urgent = finished.problem || !has_plenty();
  if (is_urgent) most_units_ = units_.size();
  report(std::move(finished), is_urgent);
}

void Strand::pass_tasks_before(int64_t task) {
  while (supplied_ > 0) {
    const int64_t end = units_.front().end_task;
    for (; !skips_.empty() && skips_.begin()->first < std::min(task, end);
         skips_.erase(skips_.begin())) {
      report(std::move(skips_.begin()->second));
    }
    if (task < end) return;
    units_.pop_front();
    finish_unit(std::nullopt);
    --supplied_;
    blocks_in_unit_ = 0;
  }
}

Description Strand::describe(const Placed& block) {
  const Table table =
      decode_block(means_.storage.arena().at({block.extent->range().offset, block.size}), nullptr);
  Description description{byte_size(*table), sample_digest(*table)};
  if (!last_schema_ || !last_schema_->Equals(*table->schema(), /*check_metadata=*/true)) {
    last_schema_ = table->schema();
    description.schema = encode_schema(*last_schema_);
  }
  return description;
}

void Strand::handed_over(Made made) {
  deliveries_.pop_front();
  ++blocks_in_unit_;
  rows_ += made.size.rows;
  produced_ += made.size.bytes;
  means_.executor.take(pipeline_.value_or(0), made.size.rows);
  has_taken_ = true;
  report(std::move(made), /*is_urgent=*/produced_ >= credit_);
}

bool Strand::hand_over() {
  if (deliveries_.empty() || is_writing_) return false;
  const auto& [block, dealt] = deliveries_.front();
  const sched::Whence whence = whence_of(dealt);
  pass_tasks_before(whence.origin.task);
  if (produced_ >= credit_) return false;
  const Unit& unit = units_.front();
  Made made{{unit.order.unit, blocks_in_unit_},
            {block.rows, block.size},
            whence.origin.task - unit.first_task,
            whence};
  if (outcome_.are_described) made.description = describe(block);
  if (means_.depot.keep(made.block, block, outcome_.are_stored)) {
    handed_over(std::move(made));
    return true;
  }
  is_writing_ = true;
  spilled_ += block.size;
  means_.depot.keep_on_disk(
      made.block, block,
      [alive = std::weak_ptr(alive_), made, id = id_,
       &outbox = means_.outbox](const sched::Failure& failure) {
        const auto strand = alive.lock();
        if (!strand) return outbox.send(Report{id, made});  // to which the answer is to free it
        (*strand)->is_writing_ = false;
        if (failure) return (*strand)->fail(failure);
        (*strand)->handed_over(made);
      });
  return false;
}

bool Strand::advance() {
  if (has_failed_) return false;
  try {
    while (!failure_ && hand_over()) {
    }
  } catch (const std::exception& error) {
    failure_ = protocol::Problem::of(error).failure();
  }
  if (pipeline_) {
    const sched::Headway headway = means_.executor.headway(*pipeline_);
    if (headway.rows == rows_) pass_tasks_before(headway.tasks);
  }
  const bool has_supplied = !failure_ && supply();
  if (failure_) {
    has_failed_ = true;
    finish_unit(protocol::Problem::of(*failure_));
  }
  return std::exchange(has_taken_, false) || has_supplied;
}

}  // namespace headrace::cluster
