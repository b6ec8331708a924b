#pragma once

#include <cstdint>
#include <deque>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "cluster/audience.h"
#include "cluster/unit.h"
#include "os/event_loop.h"
#include "os/threads.h"

namespace headrace::cluster {

/// A unit that has no node yet.
struct Draft {
  struct Job {
    SourceTask source;
    Waypoint from;
    std::vector<Piece> pieces;
    std::vector<sched::Slice> inputs;  ///< The same rows, if they are a stream's.
  };

  std::vector<Job> jobs;
  int64_t first_task = 0;  ///< Counted from the pass's first.
  int64_t lot = 0;
  /// Each job is part of a derived origin's one task, and stands in it where its `from` says.
  bool is_of_one_task = false;
  /// It goes where its rows are wanted, wherever its input is.
  bool gathers = false;
};

/// Where a stage's units come from.
class Supply {
 public:
  virtual ~Supply() = default;

  /// Returns nothing if there is none yet. If it may choose, a unit has at most `tasks`.
  virtual std::optional<Draft> next(int64_t tasks) = 0;
  [[nodiscard]] virtual bool has_ended() const = 0;
  /// What ended it, once it has.
  [[nodiscard]] virtual sched::Failure failure() const = 0;
  /// Names what the next unit waits for.
  [[nodiscard]] virtual std::string awaited() const { return {}; }
  /// These are for one that runs stages of its own.
  virtual void schedule(const Audience& /*audience*/, bool /*is_awaited*/) {}
  [[nodiscard]] virtual Stats stats() const { return {}; }
  virtual std::vector<std::string> take_warnings() { return {}; }
};

/// Units that are all known.
class ListSupply final : public Supply {
 public:
  explicit ListSupply(std::deque<Draft> drafts) : drafts_(std::move(drafts)) {}

  std::optional<Draft> next(int64_t tasks) override;
  [[nodiscard]] bool has_ended() const override { return drafts_.empty(); }
  [[nodiscard]] sched::Failure failure() const override { return nullptr; }

 private:
  std::deque<Draft> drafts_;
};

/// Where a pass begins in its origin, and how many of the origin's tasks make a lot.
struct Lots {
  Epoch epoch;
  Waypoint from;
  int64_t tasks = 1;
};

/// A unit for each lot. The source's tasks are found on `io`, a little ahead of their use.
std::unique_ptr<Supply> source_supply(EventLoop& loop, ThreadPool& io, const PhysicalPlan& plan,
                                      const Lots& lots);
/// Likewise, but a unit also ends where the blocks are on another node.
std::unique_ptr<Supply> stored_supply(const std::vector<Piece>& blocks, const PhysicalPlan& plan,
                                      const Lots& lots);
/// Tasks of `batch_rows`, or of a block each for 0.
std::unique_ptr<Supply> batch_supply(sched::SliceQueue& input, int64_t batch_rows);
std::unique_ptr<Supply> bundle_supply(const Fleet& fleet, sched::SliceQueue& input, Bundle bundle);

}  // namespace headrace::cluster
