#pragma once

#include <algorithm>
#include <cstdint>
#include <deque>
#include <map>
#include <memory>
#include <optional>
#include <string>

#include "engine/executor.h"
#include "node/depot.h"

namespace headrace::cluster {

/// Runs one stage's units in a pipeline of this node's engine, which keeps its workers from unit to
/// unit. It hands each block to the depot, as far as its credit goes, and reports it.
class Strand final : public Taker {
 public:
  struct Means {
    Executor& executor;
    Storage& storage;
    Depot& depot;
    Outbox& outbox;
  };

  Strand(Means means, uint64_t id, OpenStrand order);
  Strand(const Strand&) = delete;
  Strand& operator=(const Strand&) = delete;
  ~Strand() override;

  void run(RunUnit order);
  void set_credit(int64_t bytes) { credit_ = bytes; }
  /// Returns whether the executor has something new to do.
  bool advance();
  /// Whether it will not run out of work or credit soon, and will itself send mail before it does.
  [[nodiscard]] bool has_plenty() const {
    return 2 * units_.size() > std::max<size_t>(most_units_, 2) && produced_ < credit_;
  }

  void deliver(Placed placed, const Dealt& dealt) override;
  void tolerate(const sched::Tolerate& tolerated) override;
  void warn(std::string text) override;
  void fail(const sched::Failure& failure) override;

 private:
  struct Unit {
    RunUnit order;
    std::shared_ptr<const Depot::Want> inputs;  // until it is supplied
    int64_t first_task = 0;                     // these two count in the pipeline
    int64_t end_task = 0;
  };
  struct Delivery {
    Placed block;
    Dealt dealt;
  };

  bool supply();
  bool hand_over();
  void handed_over(Made made);
  /// Reports all that is known of the tasks before this one.
  void pass_tasks_before(int64_t task);
  void report(decltype(Report::news) news, bool is_urgent = true);
  void finish_unit(std::optional<protocol::Problem> problem);
  Description describe(const Placed& block);

  Means means_;
  uint64_t id_;
  Outcome outcome_;
  std::optional<sched::PipelineId> pipeline_;
  std::deque<Unit> units_;
  size_t most_units_ = 0;  // since it last asked for more
  size_t supplied_ = 0;
  int64_t tasks_ = 0;
  std::deque<Delivery> deliveries_;
  std::multimap<int64_t, Skipped> skips_;
  int64_t rows_ = 0;  // handed over
  int64_t produced_ = 0;
  int64_t credit_ = 0;
  int64_t spilled_ = 0;
  int64_t blocks_in_unit_ = 0;
  Schema last_schema_;
  bool is_writing_ = false;
  bool has_taken_ = false;
  bool has_failed_ = false;  // and said so
  sched::Failure failure_;
  std::shared_ptr<Strand*> alive_ = std::make_shared<Strand*>(this);
};

}  // namespace headrace::cluster
