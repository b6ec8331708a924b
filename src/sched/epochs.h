#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <set>
#include <vector>

#include "position/position.h"
#include "sched/pipelines.h"

namespace headrace::sched {

/// Leads each consumer of a split to the pipeline of its next epoch. There is no barrier: an epoch
/// starts when its first consumer does, and consumers may be in different epochs.
class Epochs {
 public:
  struct Entry {
    PipelineId pipeline = 0;
    enum class Kind : uint8_t {
      kJoined,
      kNew,    ///< The caller must give it its source's tasks.
      kEmpty,  ///< The caller must give it none: the other ranks have had all the epoch's rows.
    } kind = Kind::kJoined;
    Epoch epoch;
    Waypoint from;   ///< The first of those tasks.
    Position start;  ///< The rank's own, which may be further on.
  };

  /// Throws Error if the outset is not one of such a pipeline.
  Epochs(Pipelines& scheduler, PipelineConfig config, Outset outset = {});
  Epochs(const Epochs&) = delete;
  Epochs& operator=(const Epochs&) = delete;
  ~Epochs();

  /// Makes a rank of a fixed dealing, which has not yet entered, go on from a position that is not
  /// finished. It joins the others if they start no later, and else has that epoch run for it
  /// alone.
  void restore(Position position);
  /// Where the rank's next epoch will start.
  [[nodiscard]] Position next_start(int32_t rank) const;
  /// Joins the rank's next epoch. It must have left the one before.
  Entry enter(int32_t rank, Appetite appetite);
  /// The rank's process has gone without finishing an epoch: until it enters again, no epoch keeps
  /// its share.
  void lose(int32_t rank);

 private:
  struct Rank {
    int64_t next_epoch = 0;
    bool lost = false;
    std::set<int64_t> given_up;  // coming epochs that do not keep its share
    std::optional<Position> restored;
  };
  struct Shared {
    PipelineId pipeline = 0;
    int64_t first_index = 0;
  };

  /// Where a pipeline must start to serve all that are known to need the epoch's rows.
  [[nodiscard]] Place earliest(int64_t epoch, Place own) const;
  /// Whether the rank was restored to before the start of the epoch's pipeline.
  [[nodiscard]] bool is_behind(int32_t rank, int64_t epoch) const;
  void give_up(int32_t rank, int64_t epoch);
  [[nodiscard]] bool can_give_up() const;

  Pipelines& scheduler_;
  PipelineConfig config_;
  Outset outset_;
  std::vector<Rank> ranks_;
  int64_t started_;
  std::map<int64_t, Shared> pipelines_;  // by epoch; some may have stopped
};

}  // namespace headrace::sched
