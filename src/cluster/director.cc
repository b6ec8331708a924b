#include "cluster/director.h"

#include <algorithm>

namespace headrace::cluster {
namespace {

/// A round waits for a lot up to twice its estimated size, within these bounds.
constexpr int64_t kSmallestLotLimit = 256 << 20;
constexpr int64_t kLargestLotLimit = int64_t{2} << 30;

}  // namespace

sched::PipelineId Director::start(const sched::PipelineConfig& config, const Place& from,
                                  const RowSet& done) {
  const sched::PipelineId id = means_.fleet.next_id++;
  Run& run = *(runs_[id] = std::make_unique<Run>(means_.fleet, id, config.split));
  run.start = {.from = from, .done = done, .consumers = config.split.consumers};
  run.counted = {.pass = id, .equal = config.split.keeps_step()};
  return id;
}

void Director::stop(sched::PipelineId id) {
  if (running(id)) runs_.at(id)->is_stopped = true;
}

void Director::stop_all() {
  for (const auto& [id, run] : runs_) run->is_stopped = true;
  advance();
}

bool Director::running(sched::PipelineId id) const {
  const auto found = runs_.find(id);
  return found != runs_.end() && !found->second->is_stopped;
}

void Director::join(sched::PipelineId id, int32_t rank, sched::Appetite appetite) {
  if (running(id)) runs_.at(id)->dealer.consumer(rank).join(appetite, means_.fleet.now);
}

void Director::take(sched::PipelineId id, int32_t rank, int64_t rows) {
  if (!running(id)) return;
  runs_.at(id)->dealer.consumer(rank).take(rows, means_.fleet.now);
  runs_.at(id)->counted.rows += rows;
}

void Director::note(sched::PipelineId id, const ConsumerStats& consumer) {
  if (running(id)) set_consumer(runs_.at(id)->counted, consumer);
}

void Director::leave(sched::PipelineId id, int32_t rank) {
  if (!running(id)) return;
  Run& run = *runs_.at(id);
  run.readers.erase(rank);
  run.dealer.leave(rank);
  if (run.dealer.all_left()) stop(id);
}

void Director::seat(const sched::Epochs::Entry& entry, const std::shared_ptr<Split>& split,
                    int32_t rank, ReaderId reader, std::shared_ptr<Store> store) {
  Run& run = *runs_.at(entry.pipeline);
  // The next epoch will expect it in the same place.
  std::vector<std::string>& homes = split->contents().spread->homes;
  homes.resize(split->dealing().consumers);
  homes[rank] = means_.fleet.nodes[reader.node].name;
  if (entry.kind != sched::Epochs::Entry::Kind::kJoined) {
    run.split = split;
    run.store = std::move(store);
    begin(run, entry, *split);
  }
  run.readers[rank] = reader;
  run.dealer.place(rank, reader.node);
}

void Director::begin(Run& run, const sched::Epochs::Entry& entry, const Split& split) {
  if (entry.kind == sched::Epochs::Entry::Kind::kEmpty) return run.no_rows.close(nullptr);
  for (int32_t rank = 0; const std::string& home : split.contents().spread->homes) {
    const auto known = means_.fleet.by_name.find(home);
    run.dealer.place(rank++, known == means_.fleet.by_name.end() ? kNowhere : known->second);
  }
  run.start.epoch = entry.epoch;
  if (run.store) run.start.outcome = {.are_described = true, .are_stored = true};
  try {
    const Pass& pass = run.pass.emplace(means_, split.contents(), run.start);
    run.dealer.set_most_lot_bytes(
        std::clamp(2 * pass.lot_bytes(), kSmallestLotLimit, kLargestLotLimit));
  } catch (const std::exception& error) {
    run.no_rows.close(protocol::Problem::of(error).failure());
  }
}

void Director::warn(Run& run, std::string text) {
  if (run.readers.empty() || !run.warned.insert(text).second) return;
  const ReaderId reader = run.readers.begin()->second;
  means_.fleet.send(reader.node, ToReader{reader.number, protocol::Notice{std::move(text)}});
}

void Director::warn_all(const std::string& text) {
  for (const auto& [id, run] : runs_) warn(*run, text);
}

void Director::apply(Run& run, const sched::Action& action) {
  if (const auto* deliver = std::get_if<sched::Deliver>(&action)) {
    const ReaderId reader = run.readers.at(deliver->rank);
    const auto& block = static_cast<const Block&>(*deliver->block);
    const Ref ref =
        (block.is_receipt
             ? Piece{block.hold, 0, block.hold->unit()->parts[block.hold->index()].size.rows}
             : Piece{block.hold, deliver->piece.first, deliver->piece.rows})
            .ref();
    run.counted.handed_bytes += ref.bytes;
    if (ref.node != reader.node) run.counted.crossed_bytes += ref.bytes;
    return means_.fleet.send(reader.node, ToReader{reader.number, Deal{ref, deliver->dealt}});
  }
  const auto& end = std::get<sched::End>(action);
  protocol::Ended ended;
  if (end.failure) ended.problem = protocol::Problem::of(*end.failure);
  if (run.pass) ended.empty_schema = run.pass->empty_schema();
  if (const auto split = run.split.lock()) split->unfinished.erase(end.rank);
  const ReaderId reader = run.readers.at(end.rank);
  means_.fleet.send(reader.node, ToReader{reader.number, std::move(ended)});
}

void Director::advance(Run& run) {
  sched::Actions actions;
  if (!run.pass) {
    run.dealer.deal(run.no_rows, [](NodeId /*node*/) { return false; }, actions);
  } else {
    Pass& pass = *run.pass;
    pass.release();
    if (run.store) pass.fill(*run.store);
    const bool is_awaited =
        run.dealer.deal(pass.output(), std::bind_front(&Pass::is_making, &pass), actions);
    // Only receipts, or nothing, reach such a consumer, so its node is no better than another.
    static const Audience nobody;
    pass.schedule(run.store || pass.has_sink() ? nobody : run.dealer.audience(), is_awaited);
    if (!run.readers.empty()) {
      for (std::string& text : pass.take_warnings()) warn(run, std::move(text));
    }
  }
  if (const auto split = run.split.lock();
      split && run.dealer.absentee() && !std::exchange(split->warned_of_spill, true)) {
    warn(run,
         "Since rank " + std::to_string(run.dealer.absentee().value_or(0)) +
             " of a streaming split has taken no rows for " +
             std::to_string(sched::kAbsence.count() / 1000) +
             " s while another reads on, its share is kept on the nodes, and then on their disks.");
  }
  for (const sched::Action& action : actions) apply(run, action);
}

void Director::advance() {
  for (const auto& [id, run] : runs_) {
    if (!run->is_stopped) advance(*run);
  }
  const auto is_stopped = [](const auto& entry) { return entry.second->is_stopped; };
  for (auto at = runs_.begin(); (at = std::ranges::find_if(runs_, is_stopped)) != runs_.end();) {
    runs_.extract(at);
  }
}

std::string Director::awaited(sched::PipelineId id) const {
  const Run& run = *runs_.at(id);
  if (const std::optional<int32_t> rank = run.dealer.laggard()) {
    return "rank " + std::to_string(*rank) + " of the split to take its rows";
  }
  return run.pass ? run.pass->awaited() : std::string();
}

Stats Director::stats(sched::PipelineId id) const {
  const Run& run = *runs_.at(id);
  Stats stats = run.counted;
  stats.dropped_rows = run.dealer.dropped_rows();
  if (!run.pass) return stats;
  const Stats pass = run.pass->stats();
  append(stats, pass);
  stats.seconds = pass.seconds;
  stats.expected_rows = pass.expected_rows;
  if (run.store) stats.rows = pass.stages.back().rows;
  return stats;
}

}  // namespace headrace::cluster
