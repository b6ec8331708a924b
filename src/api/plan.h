#pragma once

#include <atomic>
#include <cstdint>
#include <memory>
#include <string>
#include <vector>

#include "api/functions.h"
#include "engine/session.h"
#include "engine/store_writer.h"
#include "plan/plan.h"

namespace headrace::data::detail {

using EpochCounter = std::shared_ptr<std::atomic<int64_t>>;
inline EpochCounter new_epoch_counter() { return std::make_shared<std::atomic<int64_t>>(0); }

/// A dataset's plan, with what a LogicalPlan only refers to.
struct Plan {
  /// `settings` is whatever else of the origin or step decides the rows, as for `identity`.
  static Plan of(Origin origin, const std::string& settings);
  static Plan stored(const std::string& name, const StoreWriter& writer,
                     std::shared_ptr<Session> session);
  static Plan derived(const std::string& name, Derivation derivation, std::vector<Plan> inputs,
                      const std::string& settings);
  [[nodiscard]] Plan then(Step step, const std::string& settings = {}) const;

  /// Makes it keep its order, and its inputs theirs, whatever their contexts say.
  void force_order();

  [[nodiscard]] bool is_ordered() const;
  /// Tells a saved position whether it is of this plan. It is the same in every release.
  [[nodiscard]] uint64_t fingerprint() const;

  LogicalPlan logical;  ///< Its Udfs have no payloads yet, and a derived origin no splits.
  std::vector<std::shared_ptr<const BatchFunction>> functions;  ///< One for each Udf.
  std::vector<Plan> inputs;
  std::shared_ptr<Handle> store;
  std::shared_ptr<Session> session;  ///< Set if it has rows that only this engine holds.
  std::string identity;
  /// How many splits it has had. Each starts an epoch further on, for seeds that change with those.
  EpochCounter epochs = new_epoch_counter();
};

/// A plan that the engine holds, with its functions. Destruction stops what runs of it, and waits.
class OpenSplit {
 public:
  /// Throws Error.
  OpenSplit(const Plan& plan, const Dealing& dealing, const Outset& outset);

  [[nodiscard]] const std::shared_ptr<Session>& session() const { return session_; }
  [[nodiscard]] uint64_t id() const { return handles_.back()->id(); }
  [[nodiscard]] const FunctionScope& functions() const { return functions_; }
  /// Makes a call that is answered with a handle.
  [[nodiscard]] std::shared_ptr<Handle> hold(const protocol::Request& request) const;

 private:
  void add(const Plan& plan, const Dealing& dealing, const Outset& outset);

  FunctionScope functions_;  // the first, so that it waits after the handles have gone
  std::shared_ptr<Session> session_;
  std::vector<std::shared_ptr<Handle>> handles_;
};

/// Stands in for the seeds that a user did not give.
uint64_t new_luck();

/// A digest that may be stored.
uint64_t stable_digest(std::string_view text);

}  // namespace headrace::data::detail
