#pragma once

#include <cstdint>
#include <map>
#include <memory>
#include <optional>
#include <set>
#include <string>

#include "cluster/dealer.h"
#include "cluster/pass.h"
#include "sched/pipelines.h"

namespace headrace::cluster {

/// A consumer's stream on some node.
struct ReaderId {
  NodeId node = kNowhere;
  uint64_t number = 0;
  auto operator<=>(const ReaderId&) const = default;
};

/// Runs the passes of a cluster's splits, and sends their consumers what is dealt to them.
class Director final : public sched::Pipelines {
 public:
  explicit Director(Means means) : means_(means) {}

  sched::PipelineId start(const sched::PipelineConfig& config, const Place& from,
                          const RowSet& done) override;
  void stop(sched::PipelineId id) override;
  [[nodiscard]] bool running(sched::PipelineId id) const override;
  void join(sched::PipelineId id, int32_t rank, sched::Appetite appetite) override;
  void leave(sched::PipelineId id, int32_t rank) override;

  /// Gives a rank that has joined its reader, and begins the pass if it is new. With a `store`, the
  /// rows go there instead.
  void seat(const sched::Epochs::Entry& entry, const std::shared_ptr<Split>& split, int32_t rank,
            ReaderId reader, std::shared_ptr<Store> store);
  void take(sched::PipelineId id, int32_t rank, int64_t rows);
  void note(sched::PipelineId id, const ConsumerStats& consumer);
  void stop_all();
  /// Tells every pass's user.
  void warn_all(const std::string& text);
  void advance();

  [[nodiscard]] std::string awaited(sched::PipelineId id) const;
  [[nodiscard]] Stats stats(sched::PipelineId id) const;
  [[nodiscard]] bool is_idle() const { return runs_.empty(); }

 private:
  struct Run {
    Run(const Fleet& fleet, sched::PipelineId id, Dealing dealing) : dealer(fleet, id, dealing) {}

    Dealer dealer;
    Pass::Start start;
    std::optional<Pass> pass;
    sched::SliceQueue no_rows;  // the output, if there is no pass
    std::weak_ptr<Split> split;
    std::shared_ptr<Store> store;
    std::map<int32_t, ReaderId> readers;
    std::set<std::string> warned;
    Stats counted;  // what concerns its consumers
    /// It is destroyed later, since that may stop other runs.
    bool is_stopped = false;
  };

  void begin(Run& run, const sched::Epochs::Entry& entry, const Split& split);
  void advance(Run& run);
  void apply(Run& run, const sched::Action& action);
  void warn(Run& run, std::string text);

  Means means_;
  std::map<sched::PipelineId, std::unique_ptr<Run>> runs_;
};

}  // namespace headrace::cluster
