#pragma once

#include <cstdint>
#include <deque>
#include <functional>
#include <map>
#include <optional>
#include <vector>

#include "cluster/audience.h"
#include "cluster/rounds.h"
#include "sched/consumer.h"

namespace headrace::cluster {

/// Deals a pass's output to consumers on many nodes, to each from its own node as far as the split
/// allows.
class Dealer {
 public:
  /// Whether a node has blocks to come.
  using IsMaking = std::function<bool(NodeId)>;

  Dealer(const Fleet& fleet, sched::PipelineId id, Dealing dealing);

  /// For an equal split: see Rounds.
  void set_most_lot_bytes(int64_t bytes) { rounds_ = Rounds(dealing_.consumers, bytes); }
  sched::Consumer& consumer(int32_t rank) { return seats_.at(rank).consumer; }
  /// Says where a rank is, or is expected.
  void place(int32_t rank, NodeId node);
  void leave(int32_t rank);

  /// Deals and delivers what it can. Returns whether a consumer is left waiting for more.
  bool deal(sched::SliceQueue& input, const IsMaking& is_making, sched::Actions& actions);

  const Audience& audience();
  /// A consumer whose untaken rows keep the others from getting more.
  [[nodiscard]] std::optional<int32_t> laggard() const;
  /// One that would, but has taken nothing for so long that the others go on.
  [[nodiscard]] std::optional<int32_t> absentee() const { return absentee_; }
  [[nodiscard]] bool all_left() const { return left_ == dealing_.consumers; }
  [[nodiscard]] int64_t dropped_rows() const { return dropped_rows_; }

 private:
  struct Seat {
    sched::Consumer consumer;
    NodeId node = kNowhere;
    std::optional<sched::Time> starved_since;
    bool takes_from_others = false;
  };

  [[nodiscard]] bool wants_more(const Seat& seat) const;
  [[nodiscard]] std::optional<int32_t> far_behind(bool is_moving) const;
  bool deal_rounds(sched::SliceQueue& input);
  void deal_round(sched::SliceQueue& input, int64_t share);
  bool deal_blocks(sched::SliceQueue& input, const IsMaking& is_making);
  /// Returns whether there was a block for it.
  bool deal_block(Seat& seat);
  void set_aside(sched::Slice slice, bool is_earlier);

  const Fleet& fleet_;
  Dealing dealing_;
  sched::Time began_;
  std::vector<Seat> seats_;
  int32_t left_ = 0;
  Rounds rounds_;
  int64_t share_bytes_ = 0;  // the most that a rank has had of one round
  int64_t most_ahead_ = 0;
  std::optional<int32_t> absentee_;
  int64_t dropped_rows_ = 0;
  /// Unless the dealing is fixed: the blocks that wait for a taker, by their node.
  std::map<NodeId, std::deque<sched::Slice>> waiting_;
  std::deque<int32_t> latecomers_;
  Audience audience_;
  bool has_unplaced_ = true;
  int64_t audience_changes_ = -1;  // the fleet's when it was made, or -1 once a rank has moved
};

}  // namespace headrace::cluster
