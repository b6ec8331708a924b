#include "node/reader.h"

namespace headrace::cluster {
namespace {

using What = protocol::Signal::What;

/// Each may carry a descriptor.
constexpr size_t kMostDeliveriesAhead = 64;
/// A consumer that is slow must not pass for one that is absent.
constexpr std::chrono::milliseconds kLongestSilence{500};
/// Statistics and explanations are not worth a longer wait for the coordinator.
constexpr std::chrono::seconds kLongestAnswer{5};

}  // namespace

void Reader::hear(ToReader message) {
  if (auto* deal = std::get_if<Deal>(&message.news)) {
    if (has_left_) return;
    dealt_ += deal->dealt.indices.count;
    pending_.push_back({depot_.obtain({deal->ref}), std::move(deal->dealt)});
    return;
  }
  if (std::holds_alternative<Supersede>(message.news)) {
    outlet_.supersede();
    outlet_.send(protocol::Ended{});
    leave();
    return;
  }
  if (auto* stats = std::get_if<Stats>(&message.news)) {
    latest_ = std::move(*stats);
    return;
  }
  auto& event = std::get<protocol::StreamEvent>(message.news);
  if (auto* opened = std::get_if<protocol::Opened>(&event)) {
    outlet_.open(opened->origin, std::move(opened->start));
  } else if (auto* closed = std::get_if<protocol::Closed>(&event)) {
    closed_ = std::move(closed->stats);
    if (std::exchange(left_at_, std::nullopt)) outlet_.close(*closed_);
  } else {
    asked_at_.reset();
    outlet_.send(event);
  }
}

void Reader::report(What what, bool is_urgent) {
  taken_ += outlet_.newly_taken();
  Read read{number_, what, taken_ - std::exchange(reported_, taken_)};
  if (what == What::kLeave || what == What::kReport) read.consumer = outlet_.stats();
  outbox_.send(read, is_urgent);
  reported_at_ = Clock::now();
}

Stats Reader::stats() {
  if (!has_left_) report(What::kReport);
  return latest_;
}

void Reader::leave() {
  pending_.clear();
  if (!std::exchange(has_left_, true)) report(What::kLeave);
}

void Reader::signal(What what) {
  if (what == What::kLeave) {
    if (closed_) {
      outlet_.close(*closed_);
    } else {
      left_at_ = Clock::now();
    }
    leave();
  } else if (what == What::kExplain && !pending_.empty()) {
    outlet_.send(
        protocol::Notice{"The next batch is still waiting for rows from another node, which may be "
                         "lost or cut off."});
  } else if (what == What::kExplain) {
    asked_at_ = Clock::now();
    report(what);
  }
}

void Reader::advance(bool is_busy) {
  if (left_at_ && Clock::now() - *left_at_ >= kLongestAnswer) {
    left_at_.reset();
    outlet_.close(latest_);
  }
  if (has_left_) return;
  taken_ += outlet_.newly_taken();
  while (!sent_ends_.empty() && sent_ends_.front() <= taken_) sent_ends_.pop_front();
  for (; !pending_.empty() && pending_.front().rows->is_ready() &&
         sent_ends_.size() < kMostDeliveriesAhead;
       pending_.pop_front()) {
    const auto& [rows, dealt] = pending_.front();
    try {
      if (rows->problem) throw rows->problem->error();
      outlet_.deliver(rows->rows.front(), dealt);
    } catch (const Error& error) {
      outlet_.send(protocol::Ended{protocol::Problem::of(error)});
      return leave();
    }
    sent_ends_.push_back(sent_ += dealt.indices.count);
  }
  const Clock::time_point now = Clock::now();
  // Once it has had half of what it was dealt, more has the other half's time to come.
  const int64_t news = taken_ - reported_;
  if (news > 0 &&
      (is_busy || 2 * news >= dealt_ - reported_ || now - reported_at_ >= kLongestSilence)) {
    report(What::kTook, !is_busy);
  }
  if (asked_at_ && now - *asked_at_ >= kLongestAnswer) {
    asked_at_.reset();
    outlet_.send(
        protocol::Notice{"The next batch is still waiting for the job's coordinator, on the "
                         "driver's node, which does not answer."});
  }
}

}  // namespace headrace::cluster
