#pragma once

#include <cstdint>
#include <optional>
#include <vector>

#include "sched/actions.h"
#include "sched/consumer.h"
#include "sched/slice_queue.h"

namespace headrace::sched {

/// What an equal split makes of its last rows, which are fewer than its consumers.
struct LastRound {
  /// Empties `input`, which must have a row.
  static LastRound of(SliceQueue& input, const Dealing& dealing);

  std::vector<Slice> rows;  ///< One for each of the first ranks.
  Place start;
  Place end;
  int64_t dropped_rows = 0;
};

/// Deals a pipeline's output to its consumers.
///
/// An equal split goes in rounds whose sizes depend only on the blocks to come, so each consumer
/// gets the same rows on every run. Otherwise blocks go whole to whoever has room.
class Dealer {
 public:
  Dealer(PipelineId pipeline, Dealing config, int64_t chunk_bytes, SliceQueue& input,
         const Budget& memory);

  Consumer& consumer(int32_t rank) { return consumers_.at(rank); }
  void leave(int32_t rank);

  /// Deals and delivers what it can, and returns how much it needs more.
  Demand deal(Time now, Actions& actions);
  /// Called when the pipeline waits for memory: spills the shares of absent consumers.
  void relieve(Time now, Actions& actions);

  /// A consumer whose untaken rows keep the others from getting more.
  [[nodiscard]] std::optional<int32_t> holding_back(Time now) const;
  /// Whether a consumer may be waiting for another to be given up on, which takes only time.
  [[nodiscard]] bool minds_time() const;
  [[nodiscard]] bool all_left() const;
  /// The remainder that an equal split left out.
  [[nodiscard]] int64_t dropped_rows() const { return dropped_rows_; }

 private:
  [[nodiscard]] bool in_rounds() const { return config_.keeps_step(); }
  [[nodiscard]] std::optional<int32_t> laggard(Time now) const;
  [[nodiscard]] std::optional<int32_t> hoarder() const;
  [[nodiscard]] std::optional<int32_t> latecomer(const Consumer& taker) const;
  [[nodiscard]] int64_t chunk_rows() const;
  void deal_round(int64_t chunk, Time now);
  void deal_remainder(Time now);
  Demand deal_rounds(Time now);
  Demand deal_blocks(Time now);

  Dealing config_;
  int64_t chunk_bytes_;
  SliceQueue& input_;
  const Budget& memory_;
  std::vector<Consumer> consumers_;
  int64_t dropped_rows_ = 0;
};

}  // namespace headrace::sched
