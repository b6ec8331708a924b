#pragma once

#include <cstdint>
#include <map>
#include <memory>
#include <vector>

#include "engine/catalog.h"
#include "plan/plan.h"
#include "sched/epochs.h"
#include "stats/stats.h"

namespace headrace {

/// Throws Error.
sched::PipelineConfig config_for(const PhysicalPlan& plan, Dealing dealing, int cores);

/// A plan and the consumers that share it, over any number of epochs.
class Split {
 public:
  struct Contents {
    std::shared_ptr<const PhysicalPlan> plan;
    std::vector<Catalog::Hold> inputs;  ///< A stored origin's store, or a derived one's splits.
    std::shared_ptr<Spread> spread;     ///< Only on a cluster.
    /// Those of the pass that a consumer last left, of this split or one that it was restored to.
    std::shared_ptr<Stats> latest = std::make_shared<Stats>();
  };
  /// The split that ranks of this one last moved to, by loading a position.
  struct Successor {
    uint64_t handle = 0;
    std::shared_ptr<const void> hold;  ///< Its first rank may finish before the next has come.
  };

  /// Throws Error.
  Split(sched::Pipelines& scheduler, int cores, Contents contents, Dealing dealing, Outset outset);

  [[nodiscard]] const Contents& contents() const { return contents_; }
  [[nodiscard]] const PhysicalPlan& plan() const { return *contents_.plan; }
  [[nodiscard]] const Dealing& dealing() const { return config_.split; }

  /// Whether `restore` may be given it: the others were of the same run, and of other ranks.
  [[nodiscard]] bool accepts(const Position& position) const;
  /// Makes a rank go on from a position. Unless the dealing is fixed, all must before any enters.
  void restore(Position position);
  [[nodiscard]] Position next_start(int32_t rank) const;
  /// Throws Error if the rank cannot enter.
  void check_ready(int32_t rank) const;
  /// A client that has left its epochs has gone: the ranks that it did not finish are lost.
  void forget(const void* client);
  [[nodiscard]] sched::Epochs& epochs() const { return *epochs_; }

  bool warned_of_spill = false;
  /// The client at each rank, until it has read an epoch to its end.
  std::map<int32_t, const void*> unfinished;
  Successor successor;

 private:
  [[nodiscard]] bool awaits_positions() const;

  sched::Pipelines& scheduler_;
  Contents contents_;
  sched::PipelineConfig config_;
  std::unique_ptr<sched::Epochs> epochs_;
  std::map<int32_t, Position> restored_;
};

}  // namespace headrace
