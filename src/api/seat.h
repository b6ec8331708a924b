#pragma once

#include <deque>
#include <memory>
#include <mutex>
#include <optional>
#include <string>
#include <variant>

#include "api/pass.h"
#include "api/state.h"

namespace headrace::data::detail {

/// What an iterator reads, and how far its user has come there. Thread-safe. It throws Error.
class Seat : public std::enable_shared_from_this<Seat> {
 public:
  /// All of a plan. Each pass is a split of its own, so that several may run at once.
  Seat(std::shared_ptr<const Plan> plan, std::shared_ptr<Record> record);
  /// One rank of a split.
  Seat(std::shared_ptr<const Plan> plan, std::shared_ptr<Record> record,
       std::shared_ptr<const OpenSplit> split, Dealing dealing, int32_t rank);

  std::unique_ptr<Pass> start(StreamOptions options);
  std::string state();
  void load_state(std::string_view text);
  [[nodiscard]] Stats stats() const { return record_->latest(); }

 private:
  /// A pass has only a Position until it has heard from the engine.
  using Known = std::variant<std::shared_ptr<Ledger>, Position>;

  Position next_start();
  Pass::Target next_target();
  void restore(const Position& position);
  void remember(Known pass);
  void begin(std::shared_ptr<Ledger> ledger);

  const std::shared_ptr<const Plan> plan_;
  const std::shared_ptr<Record> record_;
  const Dealing dealing_;
  const int32_t rank_ = 0;

  std::mutex mutex_;     // guards all below
  Pass::Target shared_;  // empty unless it is a rank of a split
  EpochCounter epochs_;
  uint64_t luck_ = new_luck();
  std::deque<Known> passes_;        // the last few
  std::optional<Position> loaded_;  // until a pass has taken it up
  bool was_tried_ = false;          // by a pass that did not
};

/// Throws Error if the plan's rows come in no fixed order.
uint64_t fingerprint_for_positions(const Plan& plan);

}  // namespace headrace::data::detail
