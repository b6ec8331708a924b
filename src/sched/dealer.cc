#include "sched/dealer.h"

#include <algorithm>

namespace headrace::sched {
namespace {

/// A consumer may always fall this far behind the others, in chunks.
constexpr int64_t kSlackChunks = 4;
/// For each consumer.
constexpr int64_t kLargestRoundInChunks = 2;
/// Small rounds of a fixed size are dealt this many at a time, to spare consumers a round trip
/// each.
constexpr int64_t kMostRoundsAtOnce = 32;

template <class Predicate>
std::optional<int32_t> first_rank(const std::vector<Consumer>& consumers, Predicate predicate) {
  const auto found = std::ranges::find_if(consumers, predicate);
  if (found == consumers.end()) return std::nullopt;
  return static_cast<int32_t>(found - consumers.begin());
}

}  // namespace

LastRound LastRound::of(SliceQueue& input, const Dealing& dealing) {
  LastRound last;
  if (dealing.remainder == Remainder::kDrop) {
    last.dropped_rows = input.rows();
    input.clear();
    return last;
  }
  while (!input.empty()) last.rows.push_back(input.take(1).front());
  last.start = last.rows.front().start();
  last.end = last.rows.back().end();
  const bool pads = dealing.remainder == Remainder::kPad && !input.failure();
  for (size_t again = 0; pads && std::ssize(last.rows) < dealing.consumers; ++again) {
    last.rows.push_back(last.rows[again]);
  }
  return last;
}

Dealer::Dealer(PipelineId pipeline, Dealing config, int64_t chunk_bytes, SliceQueue& input,
               const Budget& memory)
    : config_(config), chunk_bytes_(chunk_bytes), input_(input), memory_(memory) {
  for (int32_t rank = 0; rank < config.consumers; ++rank) consumers_.emplace_back(pipeline, rank);
}

void Dealer::leave(int32_t rank) {
  std::deque<Slice> untaken = consumer(rank).leave();
  if (config_.equal) return;
  for (; !untaken.empty(); untaken.pop_back()) input_.push_front(std::move(untaken.back()));
}

bool Dealer::all_left() const {
  return std::ranges::all_of(consumers_,
                             [](const Consumer& c) { return c.state() == Consumer::State::kLeft; });
}

bool Dealer::minds_time() const {
  return in_rounds() && std::ranges::any_of(consumers_, &Consumer::under_prefetch);
}

Demand Dealer::deal(Time now, Actions& actions) {
  const Demand demand = in_rounds() ? deal_rounds(now) : deal_blocks(now);
  for (Consumer& consumer : consumers_) {
    consumer.deliver(actions);
    if (consumer.starving() && input_.closed() && input_.empty()) {
      consumer.end(input_.failure(), actions);
    }
  }
  return demand;
}

Demand Dealer::deal_blocks(Time now) {
  while (true) {
    // Of those with room, the one that has the least waiting, and then has had the least.
    Consumer* taker = nullptr;
    for (Consumer& c : consumers_) {
      if (c.under_prefetch() &&
          (taker == nullptr || std::pair(c.held_rows(), c.dealt_rows()) <
                                   std::pair(taker->held_rows(), taker->dealt_rows()))) {
        taker = &c;
      }
    }
    if (taker == nullptr) return Demand::kNone;
    if (input_.empty()) return taker->starving() ? Demand::kStarved : Demand::kWanted;
    const std::optional<int32_t> late = latecomer(*taker);
    const Slice slice = input_.pop();
    (late ? consumers_[*late] : *taker).add({slice}, slice.start(), slice.end(), now);
  }
}

/// A consumer that has not started, is owed the next block, and has room for it in its part of half
/// the budget. An overdraft is never kept for one: it was made for a consumer that is waiting.
std::optional<int32_t> Dealer::latecomer(const Consumer& taker) const {
  if (!memory_.fits(0)) return std::nullopt;
  const int64_t room =
      (memory_.limit() / 2 / config_.consumers) - input_.front().block->charge.amount();
  return first_rank(consumers_, [&](const Consumer& c) {
    return c.state() == Consumer::State::kExpected && c.dealt_rows() < taker.dealt_rows() &&
           c.held_bytes() <= room;
  });
}

/// Chunks follow the block at the front: whole if it is small, so that a round needs no more than
/// one block for each consumer however narrow the rows are, and otherwise an even part of it.
int64_t Dealer::chunk_rows() const {
  if (config_.round_rows > 0) return config_.round_rows / config_.consumers;
  const Block& block = *input_.front().block;
  const int64_t parts = std::max<int64_t>((block.bytes + (chunk_bytes_ / 2)) / chunk_bytes_, 1);
  const int64_t chunk = (block.rows + parts - 1) / parts;
  // Later rows may be far wider, and a round then ends at the block that makes it too large.
  const int64_t most_bytes = kLargestRoundInChunks * config_.consumers * chunk_bytes_;
  if (input_.bytes() < most_bytes) return chunk;
  int64_t rows = 0;
  int64_t bytes = 0;
  for (const Slice& slice : input_.slices()) {
    rows += slice.rows;
    bytes += slice.bytes();
    if (rows >= chunk * config_.consumers) break;
    if (bytes >= most_bytes && rows >= config_.consumers) return rows / config_.consumers;
  }
  return chunk;
}

void Dealer::deal_round(int64_t chunk, Time now) {
  std::vector<std::vector<Slice>> chunks(consumers_.size());
  for (std::vector<Slice>& slices : chunks) slices = input_.take(chunk);
  const Place start = chunks.front().front().start();
  const Place end = chunks.back().back().end();
  for (size_t rank = 0; rank < chunks.size(); ++rank) {
    consumers_[rank].add(std::move(chunks[rank]), start, end, now);
  }
}

void Dealer::deal_remainder(Time now) {
  const LastRound last = LastRound::of(input_, config_);
  dropped_rows_ += last.dropped_rows;
  for (size_t rank = 0; rank < last.rows.size(); ++rank) {
    consumers_[rank].add({last.rows[rank]}, last.start, last.end, now);
  }
}

Demand Dealer::deal_rounds(Time now) {
  while (std::ranges::any_of(consumers_, &Consumer::under_prefetch) && !laggard(now)) {
    int64_t chunk = input_.empty() ? 1 : chunk_rows();
    if (input_.rows() < chunk * config_.consumers) {
      if (!input_.closed()) {
        const bool starved = std::ranges::any_of(consumers_, &Consumer::starving) && !hoarder();
        return starved ? Demand::kStarved : Demand::kWanted;
      }
      chunk = input_.rows() / config_.consumers;
      if (chunk == 0) break;
    }
    const int64_t bytes_before = input_.bytes();
    deal_round(chunk, now);
    for (int64_t rounds = 1;
         config_.round_rows > 0 && input_.rows() >= config_.round_rows &&
         rounds < kMostRoundsAtOnce && bytes_before - input_.bytes() < chunk_bytes_;
         ++rounds) {
      deal_round(chunk, now);
    }
  }
  if (input_.closed() && !input_.empty() && input_.rows() < config_.consumers) deal_remainder(now);
  return Demand::kNone;
}

/// A consumer that is further behind than anyone's prefetch, and still moving.
std::optional<int32_t> Dealer::laggard(Time now) const {
  int64_t allowed_rows = 0;
  int64_t allowed_chunks = kSlackChunks;
  for (const Consumer& c : consumers_) {
    if (c.state() != Consumer::State::kReading) continue;
    const auto [batch_rows, prefetch] = c.appetite();
    allowed_rows = std::max(allowed_rows, batch_rows * std::max<int64_t>(prefetch, 1));
    if (batch_rows == 0) allowed_chunks = std::max(allowed_chunks, prefetch + 1);
  }
  return first_rank(consumers_, [&](const Consumer& c) {
    return c.held_rows() > allowed_rows && now - c.idle_since() < kPatience &&
           c.held_bytes() > c.excused_bytes() + (allowed_chunks * chunk_bytes_);
  });
}

/// A consumer with a batch or more on the budget. While there is one, overdrawing for another's
/// sake would let its share grow without bound.
std::optional<int32_t> Dealer::hoarder() const {
  int64_t batch_rows = 1;
  for (const Consumer& c : consumers_) {
    if (c.starving()) batch_rows = std::max(batch_rows, c.appetite().batch_rows);
  }
  return first_rank(consumers_, [&](const Consumer& c) { return c.held_rows() >= batch_rows; });
}

std::optional<int32_t> Dealer::holding_back(Time now) const {
  if (!in_rounds()) return std::nullopt;
  const std::optional<int32_t> slow = laggard(now);
  return slow ? slow : hoarder();
}

void Dealer::relieve(Time now, Actions& actions) {
  if (!in_rounds() || std::ranges::none_of(consumers_, &Consumer::starving)) return;
  for (Consumer& consumer : consumers_) {
    if (consumer.held_rows() > 0 && now - consumer.idle_since() >= kAbsence)
      consumer.spill(actions);
  }
}

}  // namespace headrace::sched
