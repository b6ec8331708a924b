#pragma once

#include <cstdint>
#include <deque>
#include <memory>
#include <optional>
#include <set>
#include <span>
#include <string>
#include <vector>

#include "cluster/shares.h"
#include "cluster/unit.h"

namespace headrace::cluster {

/// Where a unit would best run.
struct Wish {
  /// Where its rows are wanted, or with `follows_input`, where its input lies. None if that is
  /// free.
  std::span<const NodeId> homes;
  bool follows_input = false;
  /// Whether a node that is nobody's home may have it, when the homes are busy.
  bool may_stray = true;
  /// By node: the consumers there. It may be short.
  std::span<const int32_t> readers;
  /// It goes to a node whether or not that has room.
  bool is_forced = false;
};

/// Runs one stage's units, with a strand on each node that has any.
///
/// A strand may hold a *window* of bytes that nobody has taken yet. Beyond that it waits, unless it
/// is urged because a consumer waits for it.
class Crew : public std::enable_shared_from_this<Crew> {
 public:
  struct Terms {
    PhysicalPlan plan;  ///< Only the stage's segments.
    Outcome outcome;
    int64_t stages = 1;  ///< How many share a node's memory.
    /// Whatever its units need if they are run again.
    std::vector<std::shared_ptr<const void>> holds;
  };

  /// Throws Error if no node can run it.
  Crew(Fleet& fleet, Terms terms);

  /// Returns nothing if the unit must wait.
  std::optional<NodeId> choose(const Wish& wish);
  void run(const std::shared_ptr<Unit>& unit, NodeId node);
  void run_again(const std::shared_ptr<Unit>& unit);
  /// For a first run, which may be far too long to wait for, if it has already passed that block.
  void restart_if_past(const Unit& unit, int64_t index);
  /// Lasts until `advance`.
  void urge(const Unit& unit);
  /// Its stage wants no more. From now on it only makes lost blocks again.
  void retire() { is_retired_ = true; }

  void hear(NodeId node, Report report);
  void lose(NodeId node);
  /// Sends credits, and places the units that are to run again. Returns whether it is still at
  /// work.
  bool advance();

  [[nodiscard]] const std::string& name() const { return terms_.plan.segments.back().name; }
  /// Whether a unit has failed, so that later ones are pointless.
  [[nodiscard]] bool is_failing() const { return is_failing_; }
  [[nodiscard]] bool lacks_nodes() const { return shares_.is_empty(); }
  [[nodiscard]] std::string shortage() const { return shares_.shortage(); }
  /// How many small tasks make a unit that is worth a round trip, and is still brief.
  [[nodiscard]] int64_t tasks_per_unit() const { return tasks_per_unit_; }
  [[nodiscard]] Stats stats() const;
  [[nodiscard]] const std::optional<std::string>& empty_schema() const { return empty_schema_; }
  std::vector<std::string> take_warnings() { return std::exchange(warnings_, {}); }

 private:
  struct Strand {
    uint64_t id = 0;  // 0 while it is closed
    std::shared_ptr<Budget> window;
    std::deque<std::shared_ptr<Unit>> units;
    int64_t tasks = 0;
    int64_t made = 0;  // these two count in the run of the oldest unit
    int64_t skipped = 0;
    std::shared_ptr<const std::string> schema;  // of its last block
    int64_t produced = 0;
    int64_t credit = 0;
    sched::Time busy_since{};
    int64_t produced_before = 0;  // by the units that have finished
    double unit_bytes = 0;        // these two are recent means, and 0 before the first
    double unit_seconds = 0;
    bool is_urged = false;
    bool is_home = false;
    Stats stats;
  };

  void follow_fleet();
  [[nodiscard]] int32_t workers_on(NodeId node) const;
  [[nodiscard]] bool is_full(NodeId node) const;
  [[nodiscard]] bool has_room(NodeId node, const Wish& wish) const;
  template <class Test>
  NodeId find_node(Test test);
  void open(NodeId node);
  /// Returns its units.
  std::deque<std::shared_ptr<Unit>> close(NodeId node);
  void on(NodeId node, Made made);
  void on(NodeId node, Skipped skipped);
  void on(NodeId node, Finished finished);
  void on(NodeId node, protocol::Notice notice);
  [[nodiscard]] sched::Failure other_rows() const;
  void fail_oldest(NodeId node, const sched::Failure& failure);
  void give_credit(NodeId node);

  Fleet& fleet_;
  Terms terms_;
  Shares shares_;
  std::vector<Strand> strands_;  // by node
  std::deque<std::shared_ptr<Unit>> to_run_again_;
  size_t next_node_;
  size_t next_home_ = 0;
  int64_t tasks_per_unit_ = 1;
  bool is_retired_ = false;
  bool is_failing_ = false;
  std::set<NodeId> nodes_used_;
  Stats closed_stats_;
  std::optional<std::string> empty_schema_;
  std::vector<std::string> warnings_;
};

}  // namespace headrace::cluster
