// The methods of Dataset that combine, reorder and cut up whole streams.

#include <bit>
#include <cmath>

#include "api/errors.h"
#include "api/job.h"
#include "api/plan.h"
#include "api/seeds.h"
#include "headrace/dataset.h"

namespace headrace::data {
namespace {

using detail::Plan;

/// What a derivation makes depends on the order of its inputs, whatever their contexts say.
Plan of_ordered(const std::string& name, Derivation derivation, std::vector<Plan> inputs,
                const std::string& settings = {}) {
  const bool was_ordered = inputs.front().logical.ordered;
  for (Plan& input : inputs) input.force_order();
  Plan plan = Plan::derived(name, std::move(derivation), std::move(inputs), settings);
  plan.logical.ordered = was_ordered;
  return plan;
}

/// The plans that it is a plain union of, or else itself.
std::vector<Plan> united(const Plan& plan) {
  const auto* derived = std::get_if<DerivedInput>(&plan.logical.origin.input);
  const bool is_union = derived != nullptr && std::holds_alternative<Union>(derived->derivation);
  if (!is_union || !plan.logical.steps.empty()) return {plan};
  const LogicalPlan& first = plan.inputs.front().logical;
  const bool has_own_context =
      plan.logical.block_bytes != first.block_bytes || plan.logical.ordered != first.ordered;
  return has_own_context ? std::vector{plan} : plan.inputs;
}

}  // namespace

Dataset Dataset::shuffle(const ShuffleOptions& options) const {
  const ShuffleStream stream{{options.seed, /*reseeds=*/true},
                             detail::at_least(1, "window_bytes", options.window_bytes)};
  std::vector<Plan> inputs = united(*plan_);
  if (std::ranges::any_of(inputs, [](const Plan& input) { return !input.inputs.empty(); })) {
    detail::warn("After " + plan_->logical.origin.name +
                 ", shuffle() cannot reorder the source's tasks, and only mixes rows within its "
                 "window. Shuffle earlier, or use random_shuffle().");
  }
  return Dataset(
      of_ordered("Shuffle", stream, std::move(inputs),
                 detail::settings_of(stream.seed) + " " + std::to_string(stream.window_bytes)));
}

Dataset Dataset::random_shuffle(const RandomOptions& options) const {
  const Seed seed = detail::seed_of(options);
  return Dataset(
      of_ordered("RandomShuffle", ShuffleRows{seed}, {*plan_}, detail::settings_of(seed)));
}

Dataset Dataset::randomize_block_order(const RandomOptions& options) const {
  const Seed seed = detail::seed_of(options);
  const std::string name = "RandomizeBlockOrder";
  Plan plan = *plan_;
  auto* stored = std::get_if<StoredInput>(&plan.logical.origin.input);
  if (stored == nullptr || stored->block_shuffle || !plan.logical.steps.empty()) {
    return Dataset(of_ordered(name, ShuffleBlocks{seed}, {*plan_}, detail::settings_of(seed)));
  }
  stored->block_shuffle = seed;
  plan.identity += name + "(" + detail::settings_of(seed) + ")";
  plan.epochs = detail::new_epoch_counter();
  return Dataset(std::move(plan));
}

Dataset Dataset::random_sample(double fraction, const RandomOptions& options) const {
  if (std::isnan(fraction) || fraction < 0 || fraction > 1) {
    throw InvalidError("fraction must be from 0 to 1, not " + std::to_string(fraction));
  }
  const Sample sample{fraction, detail::seed_of(options)};
  return Dataset(of_ordered(
      "RandomSample", sample, {*plan_},
      std::to_string(std::bit_cast<uint64_t>(fraction)) + " " + detail::settings_of(sample.seed)));
}

Dataset Dataset::sort(const Names& keys, const SortOptions& options) const {
  if (keys.all.empty()) throw InvalidError("sort() needs at least one column as its key");
  const std::vector<bool>& descending = options.descending;
  if (descending.size() != 1 && descending.size() != keys.all.size()) {
    throw InvalidError("descending needs one entry, or one for each key");
  }
  Sort order;
  std::string settings;
  for (const std::string& key : keys.all) {
    order.keys.push_back({key, descending[order.keys.size() % descending.size()]});
    settings += (order.keys.back().descending ? "-" : "+") + key;
  }
  Plan plan = of_ordered("Sort", std::move(order), {*plan_}, settings);
  plan.logical.ordered = true;
  return Dataset(std::move(plan));
}

Dataset Dataset::repartition(int64_t num_blocks) const {
  const Repartition cut{{.parts = detail::at_least(1, "num_blocks", num_blocks)}};
  return Dataset(of_ordered("Repartition", cut, {*plan_}, std::to_string(num_blocks)));
}

Dataset Dataset::union_with(const Dataset& other) const {
  // Programs build a union up in a loop, which must not nest it as deep.
  std::vector<Plan> inputs = united(*plan_);
  std::ranges::move(united(*other.plan_), std::back_inserter(inputs));
  return Dataset(Plan::derived("Union", Union{}, std::move(inputs), {}));
}

Dataset Dataset::zip(const Dataset& other) const {
  return Dataset(of_ordered("Zip", Zip{}, {*plan_, *other.plan_}));
}

}  // namespace headrace::data
