#include "cluster/unit.h"

#include "cluster/crew.h"

namespace headrace::cluster {

Hold::Hold(std::shared_ptr<Unit> unit, int64_t index) : unit_(std::move(unit)), index_(index) {
  ++unit_->parts[index_].holds;
}

Hold::~Hold() {
  Unit::Part& part = unit_->parts[index_];
  if (--part.holds > 0) return;
  unit_->fleet.send(std::exchange(part.node, kNowhere), Free{{unit_->id, index_}});
  if (!std::exchange(part.seekers, {}).empty()) --unit_->sought;
}

Ref Piece::ref() const {
  const Unit::Part& part = hold->unit()->parts[hold->index()];
  const double share = static_cast<double>(rows) / static_cast<double>(part.size.rows);
  return {{hold->unit()->id, hold->index()},
          part.node,
          first,
          rows,
          static_cast<int64_t>(share * static_cast<double>(part.size.bytes))};
}

Piece Block::piece_of(const sched::Slice& slice) {
  const sched::Piece rows = slice.piece();
  return {of(slice).hold, rows.first, rows.rows};
}

std::shared_ptr<Unit> Unit::make(Fleet& fleet, uint64_t id) {
  auto unit = std::make_shared<Unit>(fleet, id);
  fleet.units[id] = unit;
  return unit;
}

void Unit::begin_run() {
  if (std::exchange(is_running, true)) return;
  for (const Task& task : tasks) {
    for (const Ref& input : task.inputs) {
      inputs.emplace_back(fleet.units.at(input.block.unit).lock(), input.block.index);
    }
  }
}

void Unit::end_run() {
  is_running = false;
  node = kNowhere;
  inputs.clear();
}

void Unit::locate(const Locate& request, NodeId seeker) {
  Part& part = parts.at(request.block.index);
  if (part.holds == 0) return;  // the seeker has since been told to give up
  if (request.is_missing && part.node == request.tried) part.node = kNowhere;
  if (part.seekers.empty()) ++sought;
  part.seekers.push_back(seeker);
  if (!fleet.is_up(part.node) && !crew) {
    const std::string place =
        part.node == kNowhere ? "" : " with " + fleet.nodes[part.node].title();
    failure = std::make_shared<Error>(ErrorKind::kEngine,
                                      "rows of a dataset were lost" + place +
                                          ", and cannot be made again, "
                                          "since the program put them there itself or has "
                                          "materialised them too often. Make the dataset anew");
  }
  if (fleet.is_up(part.node) || failure) {
    answer_seekers(request.block.index);
  } else if (!is_running) {
    crew->run_again(shared_from_this());
  } else if (!is_finished) {
    crew->restart_if_past(*this, request.block.index);
  }
}

void Unit::answer_seekers(int64_t index) {
  Part& part = parts[index];
  if (part.seekers.empty()) return;
  Located answer{{id, index}, part.node};
  if (!fleet.is_up(part.node)) answer.problem = protocol::Problem::of(*failure);
  for (const NodeId seeker : std::exchange(part.seekers, {})) fleet.send(seeker, answer);
  --sought;
}

void Unit::forget_lineage() {
  crew.reset();
  tasks.clear();
  parents.clear();
  depth = 0;
}

void Unit::fail(const sched::Failure& reason) {
  if (!failure) failure = reason;
  is_finished = true;
  end_run();
  for (int64_t index = 0; index < std::ssize(parts); ++index) answer_seekers(index);
}

}  // namespace headrace::cluster
