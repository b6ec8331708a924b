#include "sched/consumer.h"

#include <algorithm>

namespace headrace::sched {

void Consumer::join(Appetite appetite, Time now) {
  state_ = State::kReading;
  appetite_ = appetite;
  idle_since_ = now;
}

void Consumer::add(std::vector<Slice> slices, Place before, Place after, Time now) {
  if (!present() || failure_) return;
  if (queue_.empty()) idle_since_ = now;
  for (Slice& slice : slices) {
    const int64_t bytes = slice.bytes();
    const RowRange indices = slice.indices();
    rows_ += slice.rows;
    dealt_rows_ += slice.rows;
    held_rows_ += slice.rows;
    held_bytes_ += bytes;
    queue_.push_back({std::move(slice), bytes, {indices}});
  }
  queue_[queue_.size() - slices.size()].dealt.before = std::move(before);
  queue_.back().dealt.after = std::move(after);
  if (now - idle_since_ >= kPatience) excused_bytes_ = std::max(excused_bytes_, held_bytes_);
}

void Consumer::uncharge(Entry& entry) {
  if (!entry.slice.block) return;
  held_rows_ -= entry.slice.rows;
  held_bytes_ -= entry.bytes;
  entry.slice.block.reset();
}

void Consumer::take(int64_t rows, Time now) {
  if (rows > 0) idle_since_ = now;
  while (rows > 0 && sent_ > 0) {
    Entry& entry = queue_.front();
    const int64_t taken = std::min(rows, entry.slice.rows);
    rows -= taken;
    rows_ -= taken;
    if (entry.slice.block) held_rows_ -= taken;
    entry.slice.first += taken;
    entry.slice.rows -= taken;
    if (entry.slice.rows > 0) break;
    uncharge(entry);
    sent_bytes_ -= entry.bytes;
    queue_.pop_front();
    for (size_t* cursor : {&sent_, &spill_cursor_, &write_cursor_}) *cursor -= *cursor > 0 ? 1 : 0;
  }
}

std::deque<Slice> Consumer::leave() {
  std::deque<Slice> untaken;
  for (Entry& entry : queue_) {
    if (entry.slice.block) untaken.push_back(std::move(entry.slice));
  }
  *this = Consumer(pipeline_, rank_);
  state_ = State::kLeft;
  return untaken;
}

void Consumer::deliver(Actions& actions) {
  if (state_ != State::kReading) return;
  if (failure_) {
    actions.emplace_back(End{pipeline_, rank_, failure_});
    leave();
    state_ = State::kEnded;
    return;
  }
  while (sent_ < queue_.size() && !queue_[sent_].being_written && sent_ < ahead_.slices &&
         (sent_ == 0 || sent_bytes_ < ahead_.bytes)) {
    Entry& entry = queue_[sent_++];
    sent_bytes_ += entry.bytes;
    actions.emplace_back(Deliver{
        pipeline_, rank_, entry.slice.block ? entry.slice.piece() : Piece{.rows = entry.slice.rows},
        std::move(entry.dealt), entry.slice.block.get()});
  }
}

void Consumer::spill(Actions& actions) {
  for (; spill_cursor_ < queue_.size(); ++spill_cursor_) {
    Entry& entry = queue_[spill_cursor_];
    if (spill_cursor_ < sent_) {
      uncharge(entry);  // the consumer's own batch from now on
    } else {
      entry.being_written = true;
      actions.emplace_back(Spill{pipeline_, rank_, entry.slice.piece()});
    }
  }
}

void Consumer::spilled() {
  while (write_cursor_ < queue_.size() && !queue_[write_cursor_].being_written) ++write_cursor_;
  if (write_cursor_ == queue_.size()) return;  // it left while the write was under way
  queue_[write_cursor_].being_written = false;
  uncharge(queue_[write_cursor_]);
}

void Consumer::fail(Failure failure) {
  if (!present()) return;
  const State state = state_;
  leave();
  state_ = state;
  failure_ = std::move(failure);
}

void Consumer::end(const Failure& failure, Actions& actions) {
  state_ = State::kEnded;
  actions.emplace_back(End{pipeline_, rank_, failure});
}

bool Consumer::under_prefetch() const {
  if (state_ != State::kReading) return false;
  if (queue_.empty()) return true;
  // The slice at the front is the one being read.
  if (appetite_.batch_rows == 0) return std::ssize(queue_) - 1 < appetite_.prefetch;
  return (rows_ - queue_.front().slice.rows) / appetite_.batch_rows < appetite_.prefetch;
}

}  // namespace headrace::sched
