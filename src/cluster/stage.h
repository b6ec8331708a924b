#pragma once

#include <cstdint>
#include <deque>
#include <functional>
#include <memory>
#include <optional>
#include <set>

#include "cluster/audience.h"
#include "cluster/crew.h"
#include "cluster/supply.h"
#include "sched/trail.h"

namespace headrace::cluster {

/// Gives a run of segments their units in order, and puts their blocks back in order.
///
/// While a consumer waits for it, its oldest units run whatever the nodes hold, so the consumer is
/// always served.
class Stage {
 public:
  struct Config {
    sched::Headstart headstart;
    std::optional<int64_t> row_limit;
    bool makes_receipts = false;
    /// Told of each skip in its turn. Returns whether it is within the pass's allowance.
    std::function<bool(const std::string& note)> tolerate;
  };

  Stage(Fleet& fleet, std::shared_ptr<Crew> crew, std::unique_ptr<Supply> supply, Config config);
  Stage(const Stage&) = delete;
  Stage& operator=(const Stage&) = delete;
  ~Stage() { abandon(); }

  /// Passes on the blocks whose turn has come. Returns whether the output has closed.
  bool release();
  /// Ends it, because nothing after it wants more.
  void abandon();
  /// Starts units. Returns whether it leaves the consumer waiting for the stage before.
  bool schedule(const Audience& audience, bool is_awaited);

  sched::SliceQueue& output() { return output_; }
  [[nodiscard]] const Crew& crew() const { return *crew_; }
  /// Whether it has yet to pass on the blocks of a unit that it gave to this node.
  [[nodiscard]] bool has_unit_on(NodeId node) const { return open_on_.contains(node); }
  /// Empty if it waits for the stage before.
  [[nodiscard]] std::string awaited() const;
  [[nodiscard]] Stats stats() const;
  std::vector<std::string> take_warnings();

 private:
  struct Open {
    std::shared_ptr<Unit> unit;
    Draft draft;
    NodeId node = kNowhere;
    Unit::Outputs outputs;
  };

  void emit(Open& open, Unit::Output output);
  void start(NodeId node);
  void close(sched::Failure failure);

  Fleet& fleet_;
  std::shared_ptr<Crew> crew_;
  std::unique_ptr<Supply> supply_;
  Config config_;
  sched::Trail trail_;
  std::optional<Draft> next_;
  std::deque<Open> open_;
  std::multiset<NodeId> open_on_;
  sched::SliceQueue output_;
  Stats supply_stats_;  // once it is gone
};

}  // namespace headrace::cluster
