#include "cluster/dealer.h"

#include <algorithm>

#include "sched/dealer.h"

namespace headrace::cluster {
namespace {

using State = sched::Consumer::State;

/// A call between nodes takes as long as many blocks do, so a node's consumers are served this part
/// of its budget ahead, within bounds.
constexpr int64_t kAheadPerBudget = 4;
constexpr int64_t kLeastAhead = 8 << 20;
constexpr int64_t kMostAhead = 512 << 20;
constexpr int64_t kMostSlicesAhead = 1024;
/// Where blocks go to whoever asks, one consumer is not dealt all of a small stream ahead.
constexpr int64_t kMostBlocksAhead = 16;
/// What is kept for a consumer that has not started, wherever it may turn out to be.
constexpr int64_t kLatecomersBytes = 4 << 20;
/// How long the nodes with no consumer are left for those that have yet to say where they are.
constexpr sched::Time kSettling{2000};
/// A consumer that has waited this long takes blocks from other consumers' nodes: the first if its
/// own is making none.
constexpr sched::Time kHunger{500};
constexpr sched::Time kFamine{5000};

}  // namespace

Dealer::Dealer(const Fleet& fleet, sched::PipelineId id, Dealing dealing)
    : fleet_(fleet), dealing_(dealing), began_(fleet.now), rounds_(dealing.consumers, kUnitBytes) {
  for (int32_t rank = 0; rank < dealing.consumers; ++rank) {
    seats_.push_back({sched::Consumer(id, rank)});
    latecomers_.push_back(rank);
  }
}

void Dealer::place(int32_t rank, NodeId node) {
  if (std::exchange(seats_.at(rank).node, node) != node) audience_changes_ = -1;
}

void Dealer::leave(int32_t rank) {
  if (consumer(rank).state() == State::kLeft) return;
  ++left_;
  audience_changes_ = -1;
  std::deque<sched::Slice> untaken = consumer(rank).leave();
  if (dealing_.is_fixed()) return;
  for (; !untaken.empty(); untaken.pop_back()) set_aside(std::move(untaken.back()), true);
}

const Audience& Dealer::audience() {
  if (std::exchange(audience_changes_, fleet_.changes) != fleet_.changes) {
    const bool has_owners = dealing_.keeps_step() && dealing_.round_rows == 0;
    audience_ = {.readers = std::vector<int32_t>(fleet_.size())};
    has_unplaced_ = false;
    for (const Seat& seat : seats_) {
      const bool is_here = seat.consumer.present() && fleet_.is_up(seat.node);
      has_unplaced_ |= seat.consumer.present() && !is_here;
      if (has_owners) audience_.owners.push_back(is_here ? seat.node : kNowhere);
      if (is_here && audience_.readers[seat.node]++ == 0) audience_.homes.push_back(seat.node);
    }
    for (Seat& seat : seats_) {
      if (!seat.consumer.present() || !fleet_.is_up(seat.node)) continue;
      const int64_t part =
          fleet_.nodes[seat.node].budget / kAheadPerBudget / audience_.readers[seat.node];
      seat.consumer.send_ahead({std::clamp(part, kLeastAhead, kMostAhead), kMostSlicesAhead});
      most_ahead_ = std::max(most_ahead_, seat.consumer.ahead().bytes);
    }
  }
  audience_.is_settled = !has_unplaced_ || fleet_.now - began_ >= kSettling;
  return audience_;
}

bool Dealer::wants_more(const Seat& seat) const {
  const sched::Consumer& consumer = seat.consumer;
  const int64_t most = dealing_.is_fixed() ? kMostSlicesAhead : kMostBlocksAhead;
  return consumer.under_prefetch() ||
         (consumer.state() == State::kReading && consumer.held_bytes() < consumer.ahead().bytes &&
          consumer.slices() < most);
}

bool Dealer::deal(sched::SliceQueue& input, const IsMaking& is_making, sched::Actions& actions) {
  audience();
  const bool is_awaited =
      dealing_.keeps_step() ? deal_rounds(input) : deal_blocks(input, is_making);
  const bool has_ended = input.closed() && input.empty() && waiting_.empty();
  for (Seat& seat : seats_) {
    seat.consumer.deliver(actions);
    if (has_ended && seat.consumer.starving()) seat.consumer.end(input.failure(), actions);
  }
  return is_awaited;
}

std::optional<int32_t> Dealer::far_behind(bool is_moving) const {
  int64_t allowed_rows = 0;
  for (const Seat& seat : seats_) {
    const auto [batch_rows, prefetch] = seat.consumer.appetite();
    allowed_rows = std::max(allowed_rows, batch_rows * std::max<int64_t>(prefetch, 1));
  }
  const int64_t allowed_bytes = (2 * most_ahead_) + share_bytes_;
  const auto found = std::ranges::find_if(seats_, [&](const Seat& seat) {
    const sched::Consumer& c = seat.consumer;
    return c.held_rows() > allowed_rows &&
           (fleet_.now - c.idle_since() < sched::kAbsence) == is_moving &&
           (c.held_bytes() > allowed_bytes || c.slices() > 16 * kMostSlicesAhead);
  });
  return found == seats_.end() ? std::nullopt : std::optional<int32_t>(found - seats_.begin());
}

std::optional<int32_t> Dealer::laggard() const {
  return dealing_.keeps_step() ? far_behind(true) : std::nullopt;
}

void Dealer::deal_round(sched::SliceQueue& input, int64_t share) {
  std::vector<std::vector<sched::Slice>> shares;
  const Place start = input.front().start();
  Place end;
  if (dealing_.round_rows > 0) {
    while (std::ssize(shares) < dealing_.consumers) shares.push_back(input.take(share));
    end = shares.back().back().end();
  } else {
    std::vector<sched::Slice> round = input.take(share * dealing_.consumers);
    end = round.back().end();
    shares = rounds_.divide(std::move(round), share);
  }
  for (size_t rank = 0; rank < shares.size(); ++rank) {
    sched::Consumer& consumer = seats_[rank].consumer;
    const int64_t before = consumer.held_bytes();
    consumer.add(std::move(shares[rank]), start, end, fleet_.now);
    share_bytes_ = std::max(share_bytes_, consumer.held_bytes() - before);
  }
}

bool Dealer::deal_rounds(sched::SliceQueue& input) {
  const auto any = [this](auto test) { return std::ranges::any_of(seats_, test); };
  while (any([this](const Seat& seat) { return wants_more(seat); }) && !laggard()) {
    int64_t share = 0;
    if (dealing_.round_rows == 0) {
      share = rounds_.next_share(input);
    } else if (input.rows() >= dealing_.round_rows || input.closed()) {
      share = std::min(input.rows(), dealing_.round_rows) / dealing_.consumers;
    }
    if (share == 0 && input.closed()) break;
    if (share == 0) return any([](const Seat& seat) { return seat.consumer.starving(); });
    if (!absentee_) absentee_ = far_behind(false);
    deal_round(input, share);
  }
  if (input.closed() && !input.empty() && input.rows() < dealing_.consumers) {
    const sched::LastRound last = sched::LastRound::of(input, dealing_);
    dropped_rows_ += last.dropped_rows;
    for (size_t rank = 0; rank < last.rows.size(); ++rank) {
      seats_[rank].consumer.add({last.rows[rank]}, last.start, last.end, fleet_.now);
    }
  }
  return false;
}

void Dealer::set_aside(sched::Slice slice, bool is_earlier) {
  // A lone consumer gets the blocks in their order, wherever they are.
  std::deque<sched::Slice>& queue =
      waiting_[dealing_.consumers == 1 ? seats_[0].node : Block::piece_of(slice).ref().node];
  queue.insert(is_earlier ? queue.begin() : queue.end(), std::move(slice));
}

bool Dealer::deal_block(Seat& seat) {
  auto from = waiting_.find(seat.node);
  if (from != waiting_.end()) {
    seat.takes_from_others = false;
  } else {
    const auto is_free = [&](const auto& entry) {
      const bool has_readers = entry.first != kNowhere && audience_.readers[entry.first] > 0;
      return seat.takes_from_others || !has_readers;
    };
    const bool may_find = seat.takes_from_others || std::ssize(audience_.homes) < fleet_.size();
    if (may_find) from = std::ranges::find_if(waiting_, is_free);
    if (from == waiting_.end()) return false;
  }
  const sched::Slice slice = std::move(from->second.front());
  from->second.pop_front();
  if (from->second.empty()) waiting_.erase(from);

  // Those that have not started take turns at being owed a block.
  sched::Consumer* taker = &seat.consumer;
  for (size_t tried = latecomers_.size(); tried > 0 && taker == &seat.consumer; --tried) {
    const int32_t rank = latecomers_.front();
    latecomers_.pop_front();
    sched::Consumer& late = consumer(rank);
    if (late.state() != State::kExpected || late.held_bytes() >= kLatecomersBytes) continue;
    latecomers_.push_back(rank);
    if (late.dealt_rows() < seat.consumer.dealt_rows()) taker = &late;
  }
  taker->add({slice}, slice.start(), slice.end(), fleet_.now);
  return true;
}

bool Dealer::deal_blocks(sched::SliceQueue& input, const IsMaking& is_making) {
  while (!input.empty()) set_aside(input.pop(), false);
  std::vector<Seat*> takers;
  for (Seat& seat : seats_) {
    if (!wants_more(seat)) continue;
    takers.push_back(&seat);
    const sched::Time starved = fleet_.now - seat.starved_since.value_or(fleet_.now);
    seat.takes_from_others |= starved >= kFamine || (starved >= kHunger && !is_making(seat.node));
  }
  std::ranges::sort(takers, {}, [](const Seat* seat) {
    return std::pair(seat->consumer.held_rows(), seat->consumer.dealt_rows());
  });
  while (!takers.empty() && !waiting_.empty()) {
    std::erase_if(takers, [this](Seat* seat) { return !wants_more(*seat) || !deal_block(*seat); });
  }
  bool is_awaited = false;
  for (Seat& seat : seats_) {
    if (!seat.consumer.starving()) {
      seat.starved_since.reset();
    } else {
      seat.starved_since = seat.starved_since.value_or(fleet_.now);
      is_awaited = true;
    }
  }
  return is_awaited;
}

}  // namespace headrace::cluster
