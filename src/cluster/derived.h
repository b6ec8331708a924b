#pragma once

#include <cstddef>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "cluster/pass.h"
#include "derive/workshop.h"

// How all nodes share the work of a derived origin. Each way gives the rows that one machine gives,
// in the same order.

namespace headrace::cluster {

/// One pass over a derived origin.
struct Derived {
  [[nodiscard]] const DerivedInput& input() const {
    return std::get<DerivedInput>(contents.plan->origin.input);
  }
  [[nodiscard]] const std::string& name() const { return contents.plan->origin.name; }
  [[nodiscard]] const Waypoint& from() const { return start.from.origin; }
  /// Starts a pass over an input, whose blocks are described. `side_by_side` such passes share its
  /// memory. With `stored_bytes`, the blocks are to be stored, and a lot is about that large.
  /// Throws Error.
  [[nodiscard]] std::unique_ptr<Pass> open(const Opening& opening, int64_t side_by_side = 1,
                                           std::optional<int64_t> stored_bytes = {}) const;
  [[nodiscard]] Draft::Job job(std::vector<Piece> pieces, protocol::DerivedTask::Given given,
                               Waypoint from = {}) const;

  Means means;
  Split::Contents contents;
  Pass::Start start;
  int64_t sharers = 1;  ///< As in a Start, for its inputs.
};

/// A supply that reads passes of its own, and ends at the first Error.
class DerivedSupply : public Supply {
 public:
  explicit DerivedSupply(Derived derived) : derived_(std::move(derived)) {}

  std::optional<Draft> next(int64_t tasks) final;
  [[nodiscard]] bool has_ended() const final { return has_ended_; }
  [[nodiscard]] sched::Failure failure() const final { return failure_; }
  [[nodiscard]] Stats stats() const final;
  std::vector<std::string> take_warnings() final;

 protected:
  /// As `next`. It may throw Error.
  virtual std::optional<Draft> make(int64_t tasks) = 0;

  [[nodiscard]] const Derived& derived() const { return derived_; }
  /// Those that are running. One that has ended is null.
  std::vector<std::unique_ptr<Pass>>& inputs() { return inputs_; }
  [[nodiscard]] const std::vector<std::unique_ptr<Pass>>& inputs() const { return inputs_; }
  /// For an input whose output has closed. Returns its empty schema, or throws its failure.
  Schema end_input(size_t index);
  void add_stats(const Stats& stats) { append(stats_, stats); }
  void end() { has_ended_ = true; }

 private:
  Derived derived_;
  std::vector<std::unique_ptr<Pass>> inputs_;
  bool has_ended_ = false;
  sched::Failure failure_;
  Stats stats_;
  std::vector<std::string> warnings_;
};

std::optional<std::string> encoded(const Schema& schema);

// Each returns null if it is not the way for this origin. Otherwise it may replace `derivation`,
// which is what its units run.

/// For what needs all its input first: a sort, a shuffle of rows or blocks, an aggregate by keys,
/// and a repartition into parts of unknown size.
///
/// The input is kept where it is made. For a sort, a sample cuts its keys into ranges, and each
/// node divides its rows among those. A unit then gathers one range, and sorts it.
std::unique_ptr<Supply> exchange_supply(const Derived& derived, Derivation& derivation);
/// For what goes block by block: a union, a sample, and any other repartition.
std::unique_ptr<Supply> relay_supply(const Derived& derived, Derivation& derivation);
/// For a streaming shuffle. A unit gathers one window, and mixes it.
std::unique_ptr<Supply> mixer_supply(const Derived& derived, Derivation& derivation);

}  // namespace headrace::cluster
