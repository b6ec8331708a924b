#include "cluster/crew.h"

#include <algorithm>
#include <ranges>

namespace headrace::cluster {
namespace {

/// What a strand that is urged may make beyond its window, before it asks again.
constexpr int64_t kUrgedBytes = 16 << 20;
/// A unit that has been on this many nodes as they were lost may be what ends them.
constexpr int32_t kMostNodesLost = 4;
/// A sort uses all its node's cores and a quarter of its budget.
constexpr int32_t kHeavyTasksPerNode = 2;
constexpr int64_t kMostUnitsAhead = 64;
constexpr double kSecondsAhead = 0.25;
constexpr int64_t kMostTasksPerUnit = 1024;
constexpr sched::Time kBriefUnit{50};
constexpr sched::Time kLongUnit{500};

/// Whether each task works on a large part of the budget.
bool is_heavy(const PhysicalPlan& plan) {
  const auto* derived = std::get_if<DerivedInput>(&plan.origin.input);
  return derived != nullptr && !std::holds_alternative<Scatter>(derived->derivation) &&
         !std::holds_alternative<Relay>(derived->derivation) &&
         !std::holds_alternative<Sample>(derived->derivation);
}

}  // namespace

Crew::Crew(Fleet& fleet, Terms terms)
    : fleet_(fleet),
      terms_(std::move(terms)),
      shares_(fleet, terms_.plan.segments.front().concurrency, fleet.next_id),
      next_node_(fleet.next_id++) {
  follow_fleet();
  if (lacks_nodes()) throw Error(ErrorKind::kInvalid, name() + " needs " + shortage());
  for (const SegmentPlan& segment : terms_.plan.segments)
    closed_stats_.stages.push_back({segment.name});
}

void Crew::follow_fleet() {
  shares_.update();
  strands_.resize(fleet_.size());
}

int32_t Crew::workers_on(NodeId node) const {
  return is_heavy(terms_.plan) ? std::min(shares_.of(node), kHeavyTasksPerNode) : shares_.of(node);
}

bool Crew::is_full(NodeId node) const {
  // The other half is for the units that it already has.
  const auto& window = strands_[node].window;
  return window && window->in_use() > window->limit() / 2;
}

bool Crew::has_room(NodeId node, const Wish& wish) const {
  if (shares_.of(node) == 0 || is_full(node)) return false;
  // Twice what it can run at once, so that it never waits for a round trip.
  const Strand& strand = strands_[node];
  const int64_t readers = node < std::ssize(wish.readers) ? wish.readers[node] : 0;
  const int64_t lanes = terms_.plan.segments.front().concurrency.lanes;
  const int64_t units = std::ssize(strand.units);
  if (units < 2 * std::max<int64_t>(readers, 1) || strand.tasks < 2 * lanes * workers_on(node))
    return true;
  // One that is quick gets more, and asks less often.
  const auto more = static_cast<double>(units + 1);
  return strand.unit_seconds > 0 && units < kMostUnitsAhead &&
         more * strand.unit_seconds < kSecondsAhead &&
         strand.window->fits(static_cast<int64_t>(more * strand.unit_bytes));
}

template <class Test>
NodeId Crew::find_node(Test test) {
  for (size_t tried = 0; tried < strands_.size(); ++tried) {
    const auto node = static_cast<NodeId>((next_node_ + tried) % strands_.size());
    if (shares_.of(node) == 0 || !test(node)) continue;
    next_node_ = node + 1;
    return node;
  }
  return kNowhere;
}

std::optional<NodeId> Crew::choose(const Wish& wish) {
  follow_fleet();
  const auto is_helper = [&](NodeId node) {
    if (wish.follows_input) return !strands_[node].is_home;
    return node >= std::ssize(wish.readers) || wish.readers[node] == 0;
  };
  NodeId home = kNowhere;  // one that can run it, and is only busy if any is
  for (size_t tried = 0; tried < wish.homes.size(); ++tried) {
    const NodeId node = wish.homes[++next_home_ % wish.homes.size()];
    if (node == kNowhere || shares_.of(node) == 0) continue;
    strands_[node].is_home |= wish.follows_input;
    if (has_room(node, wish)) {
      // A pool has its size because the user wants all of it at work.
      const bool shares = wish.may_stray && !strands_[node].units.empty() &&
                          is_placed(terms_.plan.segments.front().concurrency);
      const auto is_idle = [&](NodeId other) {
        return is_helper(other) && strands_[other].units.empty() && !is_full(other);
      };
      const NodeId idle = shares ? find_node(is_idle) : kNowhere;
      return idle != kNowhere ? idle : node;
    }
    if (home == kNowhere || is_full(home)) home = node;
  }
  NodeId chosen = kNowhere;
  if (home == kNowhere) {
    chosen = find_node([&](NodeId node) { return has_room(node, wish); });
  } else if (!is_full(home) && wish.may_stray) {
    chosen = find_node([&](NodeId node) { return is_helper(node) && has_room(node, wish); });
    // Waiting would hold up the inputs behind it, which other nodes have.
    if (chosen == kNowhere && wish.follows_input && find_node(is_helper) == kNowhere) chosen = home;
  }
  if (chosen == kNowhere && wish.is_forced) {
    chosen = home != kNowhere ? home : find_node([](NodeId /*node*/) { return true; });
  }
  return chosen == kNowhere ? std::nullopt : std::optional(chosen);
}

void Crew::open(NodeId node) {
  Strand& strand = strands_[node];
  strand.id = fleet_.next_id++;
  // Windows share half the budget with what is fetched from other nodes.
  strand.window = std::make_shared<Budget>(fleet_.nodes[node].budget * 3 / 8 / terms_.stages);
  fleet_.crew_of_strand[strand.id] = this;
  nodes_used_.insert(node);
  OpenStrand order{terms_.plan, terms_.outcome};
  order.plan.segments.front().concurrency = shares_.on(node);
  if (is_heavy(terms_.plan)) order.plan.segments.front().concurrency.most = workers_on(node);
  fleet_.send(node, ToStrand{strand.id, std::move(order)});
}

std::deque<std::shared_ptr<Unit>> Crew::close(NodeId node) {
  Strand strand = std::exchange(strands_[node], {});
  fleet_.crew_of_strand.erase(strand.id);
  fleet_.send(node, ToStrand{strand.id, CloseStrand{}});
  merge(closed_stats_, std::move(strand.stats));
  for (const auto& unit : strand.units) unit->node = kNowhere;
  return std::move(strand.units);
}

void Crew::run(const std::shared_ptr<Unit>& unit, NodeId node) {
  fleet_.crews_at_work.try_emplace(this, shared_from_this());
  unit->begin_run();
  auto hold = unit->inputs.begin();
  for (Task& task : unit->tasks) {
    for (Ref& input : task.inputs) {
      input.node = (hold++)->unit()->parts[input.block.index].node;
      closed_stats_.handed_bytes += input.bytes;
      if (input.node != node) closed_stats_.crossed_bytes += input.bytes;
    }
  }
  Strand& strand = strands_[node];
  if (strand.id == 0) open(node);
  if (strand.units.empty()) strand.busy_since = fleet_.now;
  unit->node = node;
  strand.units.push_back(unit);
  strand.tasks += std::ssize(unit->tasks);
  fleet_.send(node, ToStrand{strand.id, RunUnit{unit->id, unit->tasks}});
}

void Crew::run_again(const std::shared_ptr<Unit>& unit) {
  fleet_.crews_at_work.try_emplace(this, shared_from_this());
  unit->begin_run();
  to_run_again_.push_back(unit);
  closed_stats_.stages.back().retries += std::ssize(unit->tasks);
}

void Crew::restart_if_past(const Unit& unit, int64_t index) {
  if (unit.node == kNowhere) return;
  const Strand& strand = strands_[unit.node];
  if (strand.units.front().get() != &unit || strand.made <= index) return;
  for (const auto& queued : close(unit.node)) run_again(queued);
}

void Crew::urge(const Unit& unit) {
  if (unit.node != kNowhere) strands_[unit.node].is_urged = true;
}

void Crew::hear(NodeId node, Report report) {
  std::visit([&](auto& news) { on(node, std::move(news)); }, report.news);
}

sched::Failure Crew::other_rows() const {
  return std::make_shared<Error>(
      ErrorKind::kEngine, "a task of " + name() +
                              " had to run again after a node was lost, and gave other rows than "
                              "before. Each function must give the same number of rows for the "
                              "same batch, and an error that is tolerated must come again");
}

void Crew::on(NodeId node, Made made) {
  Strand& strand = strands_[node];
  const std::shared_ptr<Unit> unit = strand.units.front();
  strand.produced += made.size.bytes;
  const int64_t index = strand.made++;
  Description description = std::move(made.description).value_or(Description{});
  if (description.schema)
    strand.schema = std::make_shared<std::string>(std::move(*description.schema));
  const std::pair input(made.task, made.whence.origin.block);
  if (index == std::ssize(unit->parts)) {
    if (unit->is_finished) unit->fail(other_rows());
    unit->parts.push_back({node, made.size, input});
    auto block = std::make_shared<Block>();
    block->hold = std::make_shared<Hold>(unit, index);
    block->window = strand.window;
    block->charge = strand.window->overdraw(made.size.bytes);
    block->rows = made.size.rows;
    block->bytes = made.size.bytes;
    block->decoded_bytes = description.bytes;
    block->digest = description.digest;
    block->schema = strand.schema;
    if (unit->outputs != nullptr && !unit->failure) {
      unit->outputs->emplace_back(
          Unit::Output{std::move(block), made.task, std::move(made.whence)});
    }
    return;
  }
  Unit::Part& part = unit->parts[index];
  if (part.size.rows != made.size.rows || part.input != input) unit->fail(other_rows());
  if (!unit->failure && part.holds > 0 && !fleet_.is_up(part.node)) {
    part.node = node;
    unit->answer_seekers(index);
  } else if (part.node != node) {
    fleet_.send(node, Free{made.block});
  }
}

void Crew::on(NodeId node, Skipped skipped) {
  Unit& unit = *strands_[node].units.front();
  if (++strands_[node].skipped <= unit.skips) return;  // an earlier run has told of it
  ++unit.skips;
  if (unit.outputs != nullptr) unit.outputs->emplace_back(std::move(skipped));
}

void Crew::fail_oldest(NodeId node, const sched::Failure& failure) {
  const std::deque<std::shared_ptr<Unit>> units = close(node);
  Unit& oldest = *units.front();
  const bool was_repair = oldest.is_finished && !oldest.failure;
  oldest.fail(failure);
  if (was_repair) oldest.failure = nullptr;  // the next that asks for its blocks may fare better
  is_failing_ |= !was_repair;
  for (const auto& unit : units | std::views::drop(1)) {
    if (was_repair || unit->is_finished || unit->id < oldest.id) {
      run_again(unit);
    } else {
      unit->fail(failure);
    }
  }
}

void Crew::on(NodeId node, Finished finished) {
  Strand& strand = strands_[node];
  strand.stats = std::move(finished.stats);
  if (finished.problem) {
    return fail_oldest(node, finished.problem->failure());
  }
  if (!empty_schema_) empty_schema_ = std::move(finished.empty_schema);
  const std::shared_ptr<Unit> unit = std::move(strand.units.front());
  strand.units.pop_front();
  strand.tasks -= std::ssize(unit->tasks);
  strand.skipped = 0;
  if (std::exchange(strand.made, 0) != std::ssize(unit->parts)) unit->fail(other_rows());
  unit->is_finished = true;
  unit->end_run();
  // A block may have been asked for after this run had passed it by.
  if (unit->sought > 0) run_again(unit);

  const sched::Time took = fleet_.now - std::exchange(strand.busy_since, fleet_.now);
  const auto follow = [](double& mean, double latest) {
    mean += (latest - mean) / (mean > 0 ? 8 : 1);
  };
  follow(strand.unit_seconds, std::chrono::duration<double>(took).count());
  follow(strand.unit_bytes,
         static_cast<double>(strand.produced -
                             std::exchange(strand.produced_before, strand.produced)));
  const std::chrono::duration<double> usual(strand.unit_seconds);
  if (usual < kBriefUnit && std::ssize(unit->tasks) >= tasks_per_unit_) {
    tasks_per_unit_ = std::min(2 * tasks_per_unit_, kMostTasksPerUnit);
  } else if (usual > kLongUnit) {
    tasks_per_unit_ = std::max<int64_t>(tasks_per_unit_ / 2, 1);
  }
}

void Crew::on(NodeId /*node*/, protocol::Notice notice) {
  if (!is_retired_) warnings_.push_back(std::move(notice.text));
}

void Crew::lose(NodeId node) {
  follow_fleet();
  if (strands_[node].id == 0) return;
  for (bool was_running = true; const auto& unit : close(node)) {
    if (std::exchange(was_running, false) && ++unit->nodes_lost >= kMostNodesLost) {
      unit->fail(std::make_shared<Error>(
          ErrorKind::kWorkerDied, std::to_string(kMostNodesLost) +
                                      " nodes were lost while they ran one task of " + name() +
                                      ". The last was " + fleet_.nodes[node].title()));
    } else if (!unit->failure) {
      run_again(unit);
    }
  }
}

void Crew::give_credit(NodeId node) {
  Strand& strand = strands_[node];
  const Budget& window = *strand.window;
  int64_t room = window.limit() - window.in_use();
  if (strand.is_urged) room = std::max(room, kUrgedBytes);
  const int64_t left = strand.credit - strand.produced;
  if (room <= 0 || left > room / 2) return;
  strand.credit = strand.produced + room;
  fleet_.send(node, ToStrand{strand.id, Credit{strand.credit}});
}

bool Crew::advance() {
  follow_fleet();
  const auto is_sought = [](const std::shared_ptr<Unit>& unit) { return unit->sought > 0; };
  for (const auto& unit : std::exchange(to_run_again_, {})) {
    if (is_retired_ && !is_sought(unit)) {
      unit->end_run();
    } else if (const std::optional<NodeId> node = choose({.is_forced = true})) {
      run(unit, *node);
    } else {
      to_run_again_.push_back(unit);
    }
  }
  bool is_at_work = !to_run_again_.empty();
  for (NodeId node = 0; node < std::ssize(strands_); ++node) {
    Strand& strand = strands_[node];
    if (strand.id == 0) continue;
    const bool is_needed = std::ranges::any_of(strand.units, is_sought);
    if (is_retired_ && !is_needed) {
      for (const auto& unit : close(node)) unit->end_run();
      continue;
    }
    strand.is_urged |= is_needed;
    give_credit(node);
    strand.is_urged = false;
    is_at_work = true;
  }
  return is_at_work;
}

Stats Crew::stats() const {
  Stats total = closed_stats_;
  for (const Strand& strand : strands_) {
    if (strand.id != 0) merge(total, strand.stats);
  }
  total.nodes = std::max(total.nodes, static_cast<int32_t>(nodes_used_.size()));
  return total;
}

}  // namespace headrace::cluster
