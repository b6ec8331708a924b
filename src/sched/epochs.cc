#include "sched/epochs.h"

#include <algorithm>

namespace headrace::sched {
namespace {

/// A rank has its share kept in this many epochs, so one that never returns costs no more.
constexpr int64_t kMostEpochsKept = 2;

}  // namespace

Epochs::Epochs(Pipelines& scheduler, PipelineConfig config, Outset outset)
    : scheduler_(scheduler),
      config_(std::move(config)),
      outset_(std::move(outset)),
      ranks_(config_.split.consumers, {.next_epoch = outset_.epoch.number}),
      started_(outset_.epoch.number) {
  for (const Leftover& leftover : outset_.leftovers) config_.check(leftover.from);
}

Epochs::~Epochs() {
  for (const auto& [epoch, shared] : pipelines_) scheduler_.stop(shared.pipeline);
}

void Epochs::restore(Position position) {
  config_.check(position.place);
  const int32_t rank = position.rank;
  Rank& state = ranks_.at(rank);
  state.next_epoch = position.outset.epoch.number;
  // It may be in an earlier epoch than any other rank, and alone know what was left of that.
  for (const Leftover& leftover : position.outset.leftovers) {
    if (leftover.epoch < outset_.epoch.number) outset_.leftovers.push_back(leftover);
  }
  std::ranges::sort(outset_.leftovers, {}, &Leftover::epoch);
  outset_.epoch.number = std::min(outset_.epoch.number, state.next_epoch);
  state.restored = std::move(position);
  for (const auto& [epoch, shared] : pipelines_) {
    if (epoch < state.next_epoch || is_behind(rank, epoch)) give_up(rank, epoch);
  }
}

bool Epochs::is_behind(int32_t rank, int64_t epoch) const {
  const Rank& state = ranks_[rank];
  if (!state.restored) return false;
  const int64_t wanted = epoch == state.next_epoch ? state.restored->place.index : 0;
  return wanted < pipelines_.at(epoch).first_index;
}

Place Epochs::earliest(int64_t epoch, Place own) const {
  for (const Rank& other : ranks_) {
    if (other.restored && other.next_epoch == epoch && other.restored->place.index < own.index) {
      own = other.restored->place;
    }
  }
  return own;
}

Position Epochs::next_start(int32_t rank) const {
  const Rank& state = ranks_.at(rank);
  if (state.restored) return *state.restored;
  return Position::at_start(outset_.from_epoch(state.next_epoch), config_.split, rank);
}

Epochs::Entry Epochs::enter(int32_t rank, Appetite appetite) {
  std::erase_if(pipelines_,
                [this](const auto& entry) { return !scheduler_.running(entry.second.pipeline); });
  Rank& state = ranks_.at(rank);
  if (std::exchange(state.lost, false) && !state.restored) {
    // It comes back where the others are.
    const int64_t current = started_ - (pipelines_.contains(started_ - 1) ? 1 : 0);
    state.next_epoch = std::max(state.next_epoch, current);
    state.given_up.erase(state.given_up.begin(), state.given_up.lower_bound(state.next_epoch));
  }
  Entry entry{.epoch = {state.next_epoch, outset_.epoch.luck}, .start = next_start(rank)};
  state.restored.reset();
  const int64_t epoch = state.next_epoch++;
  const auto shared = pipelines_.find(epoch);
  // Equal shares are the same on every pass, so one that was given up is made again, alone.
  const bool again =
      (state.given_up.erase(epoch) > 0 || shared == pipelines_.end()) && config_.split.equal;
  if (shared != pipelines_.end() && !again) {
    entry.pipeline = shared->second.pipeline;
    scheduler_.join(entry.pipeline, rank, appetite);
    return entry;
  }
  const bool is_first = epoch >= started_;
  entry.kind = is_first || again ? Entry::Kind::kNew : Entry::Kind::kEmpty;
  Place from = is_first ? earliest(epoch, entry.start.place) : entry.start.place;
  if (entry.kind == Entry::Kind::kEmpty) from = {};
  entry.from = from.origin;
  entry.pipeline = scheduler_.start(config_, from, outset_.leftover(epoch).done);
  scheduler_.join(entry.pipeline, rank, appetite);
  if (is_first) {
    pipelines_[epoch] = {entry.pipeline, from.index};
    started_ = epoch + 1;
  }
  for (int32_t other = 0; other < config_.split.consumers; ++other) {
    if (other == rank) continue;
    if (!is_first || ranks_[other].next_epoch > epoch) {
      scheduler_.leave(entry.pipeline, other);
    } else if (ranks_[other].lost || epoch - ranks_[other].next_epoch >= kMostEpochsKept ||
               is_behind(other, epoch)) {
      give_up(other, epoch);
    }
  }
  return entry;
}

void Epochs::lose(int32_t rank) {
  if (!can_give_up()) return;
  ranks_.at(rank).lost = true;
  for (auto at = pipelines_.lower_bound(ranks_[rank].next_epoch); at != pipelines_.end(); ++at) {
    give_up(rank, at->first);
  }
}

void Epochs::give_up(int32_t rank, int64_t epoch) {
  if (!can_give_up()) return;
  ranks_[rank].given_up.insert(epoch);
  scheduler_.leave(pipelines_.at(epoch).pipeline, rank);
}

/// Out of order, an equal share could not be made again.
bool Epochs::can_give_up() const {
  return !config_.split.equal || std::ranges::all_of(config_.segments, &SegmentConfig::ordered);
}

}  // namespace headrace::sched
