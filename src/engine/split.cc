#include "engine/split.h"

#include <algorithm>
#include <string>

namespace headrace {

sched::PipelineConfig config_for(const PhysicalPlan& plan, Dealing dealing, int cores) {
  if (dealing.consumers < 1 || plan.segments.empty() || plan.block_bytes < 1) {
    throw Error(ErrorKind::kInvalid, "a split needs a consumer, a segment and a block size");
  }
  if (dealing.round_rows < 0 || dealing.round_rows % dealing.consumers != 0) {
    throw Error(ErrorKind::kInvalid,
                "a split's round must have equally many rows for each consumer");
  }
  sched::PipelineConfig config{
      .split = dealing, .most_skips = plan.most_skips, .chunk_bytes = plan.block_bytes};
  // The lanes of a shuffle are pipelines that run side by side.
  const auto own_cores =
      static_cast<int32_t>(divide_up(cores, plan.origin.order ? plan.origin.order->lanes : 1));
  for (const SegmentPlan& segment : plan.segments) {
    const bool chosen = segment.concurrency.most > 0;
    const int32_t workers =
        chosen ? segment.concurrency.most : std::max(own_cores, segment.concurrency.at_start);
    config.segments.push_back({.workers = workers * segment.concurrency.lanes,
                               .waits_for_cores = !chosen && segment.concurrency.at_start <= 1,
                               .takes_cores = segment.concurrency.lanes == 1,
                               .batch_rows = segment.batch_rows,
                               .row_limit = segment.row_limit,
                               .ordered = plan.ordered});
  }
  // Its task mostly waits for its inputs, which need the cores.
  if (std::holds_alternative<DerivedInput>(plan.origin.input)) {
    config.segments.front().takes_cores = false;
  }
  return config;
}

Split::Split(sched::Pipelines& scheduler, int cores, Contents contents, Dealing dealing,
             Outset outset)
    : scheduler_(scheduler),
      contents_(std::move(contents)),
      config_(config_for(*contents_.plan, dealing, cores)),
      epochs_(std::make_unique<sched::Epochs>(scheduler, config_, std::move(outset))) {}

bool Split::accepts(const Position& position) const {
  return std::ranges::all_of(restored_, [&](const auto& entry) {
    const Outset& other = entry.second.outset;
    const int64_t later = std::max(other.epoch.number, position.outset.epoch.number);
    return entry.first != position.rank &&
           other.from_epoch(later) == position.outset.from_epoch(later);
  });
}

void Split::restore(Position position) {
  const int32_t rank = position.rank;
  if (rank < 0 || rank >= dealing().consumers) throw Error(ErrorKind::kInvalid, "no such consumer");
  position.dealing = dealing();
  if (dealing().is_fixed()) {
    epochs_->restore(position.going_on());
    restored_[rank] = {.outset = std::move(position.outset)};
    return;
  }
  if (std::ssize(restored_) + 1 == dealing().consumers) {
    std::vector<Position> all{position};
    for (const auto& [other, its] : restored_) all.push_back(its);
    epochs_ = std::make_unique<sched::Epochs>(scheduler_, config_, merge(all));
  }
  restored_[rank] = std::move(position);
}

void Split::forget(const void* client) {
  std::erase_if(unfinished, [&](const auto& entry) {
    if (entry.second == client) epochs_->lose(entry.first);
    return entry.second == client;
  });
}

bool Split::awaits_positions() const {
  return !dealing().is_fixed() && !restored_.empty() && std::ssize(restored_) < dealing().consumers;
}

Position Split::next_start(int32_t rank) const {
  return awaits_positions() ? restored_.at(rank) : epochs_->next_start(rank);
}

void Split::check_ready(int32_t rank) const {
  if (rank < 0 || rank >= dealing().consumers) throw Error(ErrorKind::kInvalid, "no such consumer");
  if (!awaits_positions()) return;
  throw Error(
      ErrorKind::kInvalid,
      "only " + std::to_string(restored_.size()) + " of the " +
          std::to_string(dealing().consumers) +
          " iterators of this split have loaded a state. Without equal=True, all must before "
          "any starts. Or pass all the states to streaming_split(resume_from=)");
}

}  // namespace headrace
