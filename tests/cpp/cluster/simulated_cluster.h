#pragma once

#include <chrono>
#include <cstdint>
#include <deque>
#include <map>
#include <optional>
#include <random>
#include <set>
#include <vector>

#include "cluster/coordinator.h"

namespace headrace::cluster {

/// The real coordinator, with nodes that move no bytes. Every step of their plan passes its rows
/// on, so a block is a range of the source's rows. Time is the simulation's own.
class SimulatedCluster {
 public:
  struct Setup {
    int32_t nodes = 2;
    int32_t cores = 2;
    int64_t budget = 1 << 30;
    int64_t rows = 1000;
    int64_t row_bytes = 8;  ///< A multiple of 8.
    int64_t block_bytes = 800;
    std::vector<SegmentPlan> later_segments;
    Dealing dealing;
    std::vector<NodeId> homes;  ///< By rank.
    bool has_hints = true;
    /// The chance that a node, a strand or a consumer does anything in its turn.
    double pace = 1;
    /// The coordinator decides after this many nodes' batches.
    int32_t batches_at_once = 1;
    uint64_t seed = 0;
  };
  struct Work {
    std::chrono::duration<double> time{};  ///< Inside the coordinator.
    int64_t batches = 0;                   ///< In either direction.
    int64_t blocks = 0;
  };

  explicit SimulatedCluster(Setup setup);

  /// Gives each node a turn. Returns false once every consumer has left.
  bool step();
  void add_node();
  void kill(NodeId node);

  [[nodiscard]] const std::vector<RowRange>& rows_of(int32_t rank) const {
    return readers_[rank].rows;
  }
  /// As the last consumer to leave was told.
  [[nodiscard]] const Stats& stats() const { return stats_; }
  [[nodiscard]] const Work& work() const { return work_; }
  [[nodiscard]] int64_t most_bytes_on_a_node() const { return most_bytes_; }
  [[nodiscard]] size_t blocks_and_strands_left() const;

 private:
  struct Strand {
    std::deque<RunUnit> units;
    size_t task = 0;
    int64_t rows_done = 0;  // of that task
    int64_t blocks = 0;     // of the unit
    int64_t produced = 0;
    int64_t credit = 0;
  };
  struct Node {
    bool is_up = true;
    std::string inbox;
    std::string outbox;
    std::map<BlockId, RowRange> blocks;
    int64_t bytes = 0;
    std::map<uint64_t, Strand> strands;
    std::map<BlockId, NodeId> located;
    std::set<BlockId> sought;
    std::vector<int32_t> ranks;
  };
  struct Reader {
    std::deque<Ref> dealt;
    std::vector<RowRange> rows;
  };

  bool acts() { return setup_.pace >= 1 || std::bernoulli_distribution(setup_.pace)(random_); }
  void decide();
  void hear(Node& node, ToNode message);
  void hear(Node& node, ToReader message);
  std::optional<RowRange> fetch(Node& node, const Ref& ref);
  /// Returns whether it has made a block.
  bool make_block(Node& node, uint64_t id, Strand& strand);
  void read(Node& node, int32_t rank);

  Setup setup_;
  std::mt19937_64 random_;
  EventLoop loop_;
  Coordinator coordinator_{loop_};
  std::deque<Node> nodes_;
  std::vector<Reader> readers_;
  int32_t left_ = 0;
  sched::Time now_{};
  Stats stats_;
  Work work_;
  int64_t most_bytes_ = 0;
};

}  // namespace headrace::cluster
