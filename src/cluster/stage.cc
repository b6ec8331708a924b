#include "cluster/stage.h"

#include <algorithm>
#include <map>

namespace headrace::cluster {
namespace {

/// Bounds the work done for nothing when the stream is cut short behind a slow unit.
constexpr int64_t kOpenUnitsPerNode = 256;
/// A program may materialise a dataset from its last in a loop, for ever.
constexpr int32_t kDeepestLineage = 64;
/// Moving a smaller input costs less than waiting for its node.
constexpr int64_t kSmallestInputKept = 1 << 20;

/// The node that has most of its input, unless the input is small or lies all over.
NodeId node_of_input(const Draft& draft) {
  std::map<NodeId, int64_t> bytes;
  int64_t total = 0;
  for (const Draft::Job& job : draft.jobs) {
    for (const Piece& piece : job.pieces) {
      const Ref ref = piece.ref();
      bytes[ref.node] += ref.bytes;
      total += ref.bytes;
    }
  }
  if (total < kSmallestInputKept) return kNowhere;
  const auto most =
      std::ranges::max_element(bytes, {}, [](const auto& each) { return each.second; });
  return most->second > total * 2 / 3 ? most->first : kNowhere;
}

}  // namespace

Stage::Stage(Fleet& fleet, std::shared_ptr<Crew> crew, std::unique_ptr<Supply> supply,
             Config config)
    : fleet_(fleet),
      crew_(std::move(crew)),
      supply_(std::move(supply)),
      config_(std::move(config)),
      trail_(config_.headstart) {}

void Stage::emit(Open& open, Unit::Output output) {
  Block& block = *output.block;
  block.lot = open.draft.lot;
  const std::vector<sched::Slice>& inputs = open.draft.jobs.at(output.task).inputs;
  if (config_.makes_receipts) {
    block.is_receipt = true;
    block.start = inputs.front().start();
    block.after = inputs.back().end();
    block.rows = block.after->index - block.start.index;
    output_.push({std::move(output.block), 0, block.rows});
    return;
  }
  const int64_t rows =
      std::min(block.rows, config_.row_limit.value_or(kUnknownRows) - trail_.rows());
  sched::Slice slice = trail_.follow(
      std::move(output.block), rows,
      open.draft.is_of_one_task
          ? trail_.steps(0, {}, std::move(output.whence))
          : trail_.steps(open.draft.first_task + output.task, inputs, std::move(output.whence)));
  if (slice.rows > 0) output_.push(std::move(slice));
}

bool Stage::release() {
  while (!output_.closed()) {
    if (trail_.rows() == config_.row_limit) {
      close(nullptr);
    } else if (open_.empty()) {
      if (!next_) next_ = supply_->next(crew_->tasks_per_unit());
      if (next_ || !supply_->has_ended()) break;
      close(supply_->failure() ? supply_->failure() : trail_.check_end());
    } else if (Open& open = open_.front(); !open.outputs.empty()) {
      auto output = std::move(open.outputs.front());
      open.outputs.pop_front();
      try {
        const auto* skipped = std::get_if<Skipped>(&output);
        if (skipped != nullptr && !config_.tolerate(skipped->note)) throw skipped->problem.error();
        if (skipped == nullptr) emit(open, std::get<Unit::Output>(std::move(output)));
      } catch (const Error& error) {
        close(std::make_shared<Error>(error));
      }
    } else if (open.unit->failure) {
      close(open.unit->failure);
    } else if (open.unit->is_finished) {
      open.unit->outputs = nullptr;
      if (open.unit->depth > kDeepestLineage && !open.unit->is_running) open.unit->forget_lineage();
      open_on_.extract(open.node);
      open_.pop_front();
    } else {
      break;
    }
  }
  return output_.closed();
}

void Stage::close(sched::Failure failure) {
  for (const Open& open : open_) open.unit->outputs = nullptr;
  open_.clear();
  open_on_.clear();
  next_.reset();
  supply_stats_ = supply_->stats();
  supply_.reset();
  crew_->retire();
  output_.close(std::move(failure));
}

void Stage::abandon() {
  if (!output_.closed()) close(nullptr);
  output_.clear();
}

void Stage::start(NodeId node) {
  Open& open = open_.emplace_back(
      Open{Unit::make(fleet_, fleet_.next_id++), std::exchange(next_, {}).value_or(Draft{}), node});
  open_on_.insert(node);
  Unit& unit = *open.unit;
  unit.crew = crew_;
  unit.outputs = &open.outputs;
  for (Draft::Job& job : open.draft.jobs) {
    Task& task =
        unit.tasks.emplace_back(Task{.source = std::move(job.source), .from = std::move(job.from)});
    for (const Piece& piece : job.pieces) {
      task.inputs.push_back(piece.ref());
      const std::shared_ptr<Unit>& parent = piece.hold->unit();
      if (unit.parents.empty() || unit.parents.back() != parent) unit.parents.push_back(parent);
      unit.depth = std::max(unit.depth, parent->depth + 1);
    }
  }
  crew_->run(open.unit, node);
}

bool Stage::schedule(const Audience& audience, bool is_awaited) {
  if (output_.closed()) return false;
  // A wave is dealt as a whole, so all of it is awaited.
  const auto is_urgent = [&](int64_t lot) {
    if (!is_awaited || open_.empty()) return is_awaited;
    return !audience.owners.empty() &&
           audience.wave_of(lot) == audience.wave_of(open_.front().draft.lot) &&
           std::ssize(open_) < std::ssize(audience.owners);
  };
  while (!crew_->is_failing() &&
         std::ssize(open_) < (kOpenUnitsPerNode * fleet_.size()) + std::ssize(audience.owners)) {
    if (!next_) next_ = supply_->next(crew_->tasks_per_unit());
    if (!next_) break;
    NodeId home = next_->gathers ? kNowhere : node_of_input(*next_);
    Wish wish{.homes = {&home, 1},
              .follows_input = home != kNowhere,
              .readers = audience.readers,
              .is_forced = is_urgent(next_->lot)};
    if (!wish.follows_input) {
      wish.may_stray = audience.is_settled;
      if (audience.owners.empty()) {
        wish.homes = audience.homes;
      } else {
        home = audience.owners[next_->lot % std::ssize(audience.owners)];
      }
    }
    const std::optional<NodeId> node = crew_->choose(wish);
    if (!node) break;
    start(*node);
  }
  for (const Open& open : open_) {
    if (!is_awaited ||
        audience.wave_of(open.draft.lot) != audience.wave_of(open_.front().draft.lot))
      break;
    crew_->urge(*open.unit);
    if (audience.owners.empty()) break;
  }
  const bool awaits_input = is_awaited && open_.empty() && !next_;
  supply_->schedule(audience, awaits_input);
  return awaits_input;
}

std::string Stage::awaited() const {
  if (output_.closed()) return {};
  if (crew_->lacks_nodes()) return crew_->name() + ", which needs " + crew_->shortage();
  if (open_.empty()) return supply_->awaited();
  const Open& open = open_.front();
  const int64_t first = open.draft.first_task;
  const int64_t more = std::ssize(open.draft.jobs) - 1;
  return (more > 0 ? "one of tasks " + std::to_string(first) + " to " : "task ") +
         std::to_string(first + more) + " of " + crew_->name() +
         (open.unit->node == kNowhere ? "" : ", on " + fleet_.nodes[open.unit->node].title());
}

Stats Stage::stats() const {
  Stats stats = supply_ ? supply_->stats() : supply_stats_;
  append(stats, crew_->stats());
  return stats;
}

std::vector<std::string> Stage::take_warnings() {
  std::vector<std::string> warnings = crew_->take_warnings();
  if (supply_) std::ranges::move(supply_->take_warnings(), std::back_inserter(warnings));
  return warnings;
}

}  // namespace headrace::cluster
