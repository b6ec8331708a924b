#include "cluster/simulated_cluster.h"

#include <algorithm>

#include "os/wire.h"
#include "plan/planner.h"

namespace headrace::cluster {
namespace {

using Clock = std::chrono::steady_clock;
using What = protocol::Signal::What;

constexpr sched::Time kStep{3};

}  // namespace

SimulatedCluster::SimulatedCluster(Setup setup)
    : setup_(std::move(setup)), random_(setup_.seed), readers_(setup_.homes.size()) {
  while (std::ssize(nodes_) < setup_.nodes) add_node();
  const RangeInput range{setup_.rows, {{setup_.row_bytes / 8}}};
  auto [plan, spread] = make_spread({{"Read", SourceSpec{range}}, {}, setup_.block_bytes},
                                    setup_.cores, setup_.budget, std::nullopt);
  std::ranges::copy(setup_.later_segments, std::back_inserter(plan.segments));
  for (int32_t rank = 0; const NodeId home : setup_.homes) {
    nodes_[home].ranks.push_back(rank++);
    if (setup_.has_hints) spread.homes.push_back(std::to_string(home));
  }
  append_message(nodes_[0].outbox,
                 Call{1, protocol::CreateSplit{plan, setup_.dealing, {}, spread}});
}

void SimulatedCluster::add_node() {
  const auto node = static_cast<NodeId>(nodes_.size());
  coordinator_.add_node(node, {std::to_string(node), "here", setup_.cores, 0, setup_.budget});
  nodes_.emplace_back();
}

void SimulatedCluster::kill(NodeId node) {
  nodes_[node] = {.is_up = false};
  coordinator_.lose_node(node);
}

size_t SimulatedCluster::blocks_and_strands_left() const {
  size_t count = 0;
  for (const Node& node : nodes_) count += node.blocks.size() + node.strands.size();
  return count;
}

void SimulatedCluster::decide() {
  const Clock::time_point start = Clock::now();
  loop_.turn(sched::Time{0});
  const Fleet::Mail mail = coordinator_.advance(now_);
  work_.time += Clock::now() - start;
  work_.batches += std::ssize(mail);
  for (const auto& [node, batch] : mail) nodes_[node].inbox += batch;
}

bool SimulatedCluster::step() {
  now_ += kStep;
  int32_t batches = 0;
  for (NodeId id = 0; id < std::ssize(nodes_); ++id) {
    Node& node = nodes_[id];
    if (!node.is_up || !acts()) continue;
    for (ToNode& message : messages_to_node(std::exchange(node.inbox, {})))
      hear(node, std::move(message));
    for (auto& [number, strand] : node.strands) {
      for (int32_t core = 0; core < setup_.cores && acts() && make_block(node, number, strand);)
        ++core;
    }
    for (const int32_t rank : node.ranks) read(node, rank);
    if (node.outbox.empty()) continue;
    const Clock::time_point start = Clock::now();
    coordinator_.receive(id, std::exchange(node.outbox, {}));
    work_.time += Clock::now() - start;
    ++work_.batches;
    if (++batches % setup_.batches_at_once == 0) decide();
  }
  decide();
  return left_ < std::ssize(readers_);
}

void SimulatedCluster::hear(Node& node, ToNode message) {
  if (const auto* answered = std::get_if<Answered>(&message)) {
    const uint64_t split = std::get<protocol::Held>(answered->answer).handle;
    for (int32_t rank = 0; rank < std::ssize(readers_); ++rank) {
      append_message(nodes_[setup_.homes[rank]].outbox,
                     Enter{1, {static_cast<uint64_t>(rank), split, rank, 0, 1}});
    }
  } else if (auto* news = std::get_if<ToReader>(&message)) {
    hear(node, std::move(*news));
  } else if (const auto* free = std::get_if<Free>(&message)) {
    if (const auto block = node.blocks.extract(free->block))
      node.bytes -= block.mapped().count * setup_.row_bytes;
  } else if (const auto* located = std::get_if<Located>(&message)) {
    if (located->problem) throw located->problem->error();
    node.sought.erase(located->block);
    node.located[located->block] = located->node;
  } else {
    auto& [id, order] = std::get<ToStrand>(message);
    Strand& strand = node.strands[id];
    if (auto* run = std::get_if<RunUnit>(&order)) strand.units.push_back(std::move(*run));
    if (const auto* credit = std::get_if<Credit>(&order)) strand.credit = credit->bytes;
    if (std::holds_alternative<CloseStrand>(order)) node.strands.erase(id);
  }
}

void SimulatedCluster::hear(Node& node, ToReader message) {
  if (const auto* deal = std::get_if<Deal>(&message.news))
    return readers_[message.reader].dealt.push_back(deal->ref);
  const auto& event = std::get<protocol::StreamEvent>(message.news);
  if (const auto* ended = std::get_if<protocol::Ended>(&event)) {
    if (ended->problem) throw ended->problem->error();
    append_message(node.outbox, Read{message.reader, What::kLeave});
  } else if (const auto* closed = std::get_if<protocol::Closed>(&event)) {
    stats_ = closed->stats;
    ++left_;
  }
}

std::optional<RowRange> SimulatedCluster::fetch(Node& node, const Ref& ref) {
  const auto moved = node.located.find(ref.block);
  const NodeId holder = moved != node.located.end() ? moved->second : ref.node;
  if (holder != kNowhere && nodes_[holder].blocks.contains(ref.block)) {
    return RowRange{nodes_[holder].blocks.at(ref.block).first + ref.first, ref.rows};
  }
  if (node.sought.insert(ref.block).second) {
    append_message(node.outbox,
                   Locate{ref.block, holder, holder == kNowhere || nodes_[holder].is_up});
  }
  return std::nullopt;
}

bool SimulatedCluster::make_block(Node& node, uint64_t id, Strand& strand) {
  if (strand.units.empty() || strand.produced >= strand.credit) return false;
  const RunUnit& unit = strand.units.front();
  const Task& task = unit.tasks[strand.task];
  RowRange rows = task.inputs.empty() ? wire::decode<RowRange>(task.source.descriptor) : RowRange{};
  for (const Ref& input : task.inputs) {
    const std::optional<RowRange> part = fetch(node, input);
    if (!part) return false;
    if (rows.count > 0 && part->first != rows.end())
      throw Error(ErrorKind::kEngine, "a batch has a gap");
    rows = {rows.count > 0 ? rows.first : part->first, rows.count + part->count};
  }
  const int64_t most = task.inputs.empty() ? setup_.block_bytes / setup_.row_bytes : rows.count;
  const RowRange block{rows.first + strand.rows_done,
                       std::min(most, rows.count - strand.rows_done)};
  const bool ends_task = block.end() == rows.end();
  const Made made{{unit.unit, strand.blocks++},
                  {block.count, block.count * setup_.row_bytes},
                  static_cast<int64_t>(strand.task),
                  {{.block = strand.rows_done / most}, true, ends_task}};
  if (node.blocks.emplace(made.block, block).second) node.bytes += made.size.bytes;
  most_bytes_ = std::max(most_bytes_, node.bytes);
  strand.produced += made.size.bytes;
  ++work_.blocks;
  append_message(node.outbox, Report{id, made});
  strand.rows_done = ends_task ? 0 : strand.rows_done + block.count;
  if (ends_task && ++strand.task == unit.tasks.size()) {
    append_message(node.outbox, Report{id, Finished{}});
    strand.units.pop_front();
    strand.task = 0;
    strand.blocks = 0;
  }
  return true;
}

void SimulatedCluster::read(Node& node, int32_t rank) {
  Reader& reader = readers_[rank];
  int64_t taken = 0;
  for (; !reader.dealt.empty() && acts(); reader.dealt.pop_front()) {
    const std::optional<RowRange> rows = fetch(node, reader.dealt.front());
    if (!rows) break;
    taken += rows->count;
    if (reader.rows.empty() || reader.rows.back().end() != rows->first)
      reader.rows.push_back({rows->first, 0});
    reader.rows.back().count += rows->count;
  }
  if (taken > 0) append_message(node.outbox, Read{static_cast<uint64_t>(rank), What::kTook, taken});
}

}  // namespace headrace::cluster
