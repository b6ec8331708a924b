#include "api/plan.h"

#include <random>

#include "api/job.h"
#include "plan/planner.h"

namespace headrace::data::detail {

Plan Plan::of(Origin origin, const std::string& settings) {
  std::string identity = origin.name + "(" + settings + ")";
  return {.logical = {std::move(origin)}, .identity = std::move(identity)};
}

Plan Plan::stored(const std::string& name, const StoreWriter& writer,
                  std::shared_ptr<Session> session) {
  const StoredInput input = writer.input();
  Plan plan = of({name, input}, std::to_string(input.rows) + " " + std::to_string(input.blocks) +
                                    " " + std::to_string(writer.digest()));
  plan.store = writer.handle();
  plan.session = std::move(session);
  return plan;
}

Plan Plan::derived(const std::string& name, Derivation derivation, std::vector<Plan> inputs,
                   const std::string& settings) {
  DerivedInput origin{std::move(derivation)};
  std::string identity = settings;
  std::shared_ptr<Session> session;
  for (const Plan& input : inputs) {
    origin.plans.push_back(std::make_shared<LogicalPlan>(input.logical));
    identity += " " + std::to_string(input.fingerprint());
    if (session && input.session && session != input.session) {
      throw InvalidError(name + " cannot combine datasets from before and after a shutdown()");
    }
    if (input.session) session = input.session;
  }
  Plan plan = of({name, std::move(origin)}, identity);
  plan.logical.block_bytes = inputs.front().logical.block_bytes;
  plan.logical.ordered = inputs.front().logical.ordered;
  plan.inputs = std::move(inputs);
  plan.session = std::move(session);
  return plan;
}

Plan Plan::then(Step step, const std::string& settings) const {
  Plan longer = *this;
  longer.identity += step.name + "(" + settings + ")";
  longer.logical.steps.push_back(std::move(step));
  longer.epochs = new_epoch_counter();
  return longer;
}

void Plan::force_order() {
  logical.ordered = true;
  for (size_t index = 0; index < inputs.size(); ++index) {
    if (inputs[index].is_ordered()) continue;
    inputs[index].force_order();
    std::get<DerivedInput>(logical.origin.input).plans[index] =
        std::make_shared<LogicalPlan>(inputs[index].logical);
  }
}

bool Plan::is_ordered() const {
  return logical.ordered && std::ranges::all_of(inputs, &Plan::is_ordered);
}

uint64_t Plan::fingerprint() const {
  return stable_digest(identity + std::to_string(logical.block_bytes));
}

OpenSplit::OpenSplit(const Plan& plan, const Dealing& dealing, const Outset& outset)
    : session_(plan.session ? plan.session : current_session()) {
  add(plan, dealing, outset);
}

void OpenSplit::add(const Plan& plan, const Dealing& dealing, const Outset& outset) {
  LogicalPlan logical = plan.logical;
  for (const Plan& input : plan.inputs) {
    add(input, {}, {});
    std::get<DerivedInput>(logical.origin.input).splits.push_back(id());
  }
  auto function = plan.functions.begin();
  for (Step& step : logical.steps) {
    if (auto* udf = std::get_if<Udf>(&step.op)) udf->payload = functions_.add(*function++);
  }
  const protocol::Welcome& engine = session_->welcome();
  handles_.push_back(hold(
      protocol::CreateSplit{make_physical(logical, engine.cores, engine.budget), dealing, outset}));
}

std::shared_ptr<Handle> OpenSplit::hold(const protocol::Request& request) const {
  return std::make_shared<Handle>(session_, session_->call<protocol::Held>(request));
}

uint64_t new_luck() {
  std::random_device device;
  return std::uniform_int_distribution<uint64_t>()(device);
}

uint64_t stable_digest(std::string_view text) {
  uint64_t digest = 0;
  for (const char letter : text) digest = random_at(digest, static_cast<uint8_t>(letter));
  return digest;
}

}  // namespace headrace::data::detail
