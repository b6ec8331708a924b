#include "api/seat.h"

namespace headrace::data::detail {
namespace {

constexpr size_t kPassesKept = 3;

bool precedes(const Position& earlier, const Position& later) {
  return Epoch{earlier.outset.epoch.number + 1, earlier.outset.epoch.luck} == later.outset.epoch;
}

}  // namespace

uint64_t fingerprint_for_positions(const Plan& plan) {
  if (plan.is_ordered()) return plan.fingerprint();
  throw Error(ErrorKind::kInvalid,
              "positions need rows that come in the same order each time, and this dataset has "
              "preserve_order = false");
}

Seat::Seat(std::shared_ptr<const Plan> plan, std::shared_ptr<Record> record)
    : plan_(std::move(plan)), record_(std::move(record)), epochs_(plan_->epochs) {}

Seat::Seat(std::shared_ptr<const Plan> plan, std::shared_ptr<Record> record,
           std::shared_ptr<const OpenSplit> split, Dealing dealing, int32_t rank)
    : plan_(std::move(plan)),
      record_(std::move(record)),
      dealing_(dealing),
      rank_(rank),
      shared_{std::move(split)} {}

Position Seat::next_start() {
  if (shared_.split) {
    return shared_.split->session()->call<Position>(protocol::QueryStart{shared_.id(), rank_});
  }
  return loaded_ ? loaded_->going_on() : Position::at_start({{*epochs_, luck_}}, dealing_, 0);
}

Pass::Target Seat::next_target() {
  if (shared_.split) {
    if (!loaded_) {
      remember(next_start());
    } else if (std::exchange(was_tried_, true)) {
      restore(*loaded_);
    }
    return shared_;
  }
  if (!loaded_) {
    const Outset outset{{(*epochs_)++, luck_}};
    auto split = std::make_shared<OpenSplit>(*plan_, dealing_, outset);
    remember(Position::at_start(outset, dealing_, 0));
    return {std::move(split)};
  }
  const Position start = next_start();
  *epochs_ = start.outset.epoch.number + 1;
  const auto split = std::make_shared<OpenSplit>(*plan_, dealing_, start.outset);
  return {split, split->hold(protocol::Restore{split->id(), start})};
}

std::unique_ptr<Pass> Seat::start(StreamOptions options) {
  const std::scoped_lock lock(mutex_);
  const auto on_begin = [seat = weak_from_this()](std::shared_ptr<Ledger> ledger) {
    if (const auto alive = seat.lock()) alive->begin(std::move(ledger));
  };
  return std::make_unique<Pass>(next_target(), rank_, std::move(options), record_, on_begin);
}

void Seat::begin(std::shared_ptr<Ledger> ledger) {
  const std::scoped_lock lock(mutex_);
  loaded_.reset();
  remember(std::move(ledger));
}

void Seat::remember(Known pass) {
  passes_.push_back(std::move(pass));
  if (passes_.size() > kPassesKept) passes_.pop_front();
}

std::string Seat::state() {
  const uint64_t fingerprint = fingerprint_for_positions(*plan_);
  const std::scoped_lock lock(mutex_);
  std::vector<Position> known;
  for (const auto& pass : passes_) {
    const auto* ledger = std::get_if<std::shared_ptr<Ledger>>(&pass);
    known.push_back(ledger != nullptr ? (*ledger)->position((*ledger)->given())
                                      : std::get<Position>(pass));
  }
  State state{known.empty() ? next_start() : known.back()};
  for (const Position& earlier : known) {
    if (dealing_.consumers > 1 && precedes(earlier, state.position)) state.before = earlier;
  }
  return state.text(fingerprint);
}

void Seat::restore(const Position& position) {
  if (shared_.split) {
    shared_.restored = shared_.split->hold(protocol::Restore{shared_.split->id(), position});
  } else {
    luck_ = position.outset.epoch.luck;
    epochs_ = new_epoch_counter();  // the dataset's other iterators keep to their own
  }
}

void Seat::load_state(std::string_view text) {
  State state = State::parse(text, fingerprint_for_positions(*plan_));
  const Position& saved = state.position;
  if (saved.dealing.consumers != dealing_.consumers || saved.rank != rank_ ||
      (dealing_.consumers > 1 && saved.dealing != dealing_)) {
    throw Error(ErrorKind::kInvalid,
                "this state was saved by rank " + std::to_string(saved.rank) + " of " +
                    std::to_string(saved.dealing.consumers) +
                    ", and this iterator is another rank or of another kind of split. Pass the "
                    "states of all the consumers to streaming_split() as resume_from");
  }
  const std::scoped_lock lock(mutex_);
  restore(saved);
  passes_.clear();
  if (!dealing_.is_fixed()) return;  // the engine merges all the ranks' positions into a new start
  if (state.before) passes_.emplace_back(std::move(*state.before));
  passes_.emplace_back(saved);
  loaded_ = saved;
  was_tried_ = false;
}

}  // namespace headrace::data::detail
