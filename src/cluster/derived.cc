#include "cluster/derived.h"

#include <arrow/type.h>

#include <algorithm>

#include "block/ipc.h"
#include "os/wire.h"

namespace headrace::cluster {

std::unique_ptr<Pass> Derived::open(const Opening& opening, int64_t side_by_side,
                                    std::optional<int64_t> stored_bytes) const {
  Split::Contents of_input = Catalog::item_of<Split>(contents.inputs.at(opening.input))->contents();
  if (opening.order) {
    PhysicalPlan plan = *of_input.plan;
    plan.origin.order = opening.order;
    of_input.plan = std::make_shared<PhysicalPlan>(std::move(plan));
  }
  config_for(*of_input.plan, {}, 1).check(opening.from);
  return std::make_unique<Pass>(means, std::move(of_input),
                                Pass::Start{.epoch = start.epoch.of_input(opening.input),
                                            .from = opening.from,
                                            .consumers = stored_bytes ? 1 : start.consumers,
                                            .outcome = {true, stored_bytes.has_value()},
                                            .lot_bytes = stored_bytes.value_or(start.lot_bytes),
                                            .sharers = sharers * side_by_side});
}

Draft::Job Derived::job(std::vector<Piece> pieces, protocol::DerivedTask::Given given,
                        Waypoint from) const {
  return {{wire::encode(protocol::DerivedTask{start.epoch, std::move(given)})},
          std::move(from),
          std::move(pieces)};
}

std::optional<Draft> DerivedSupply::next(int64_t tasks) {
  try {
    if (!has_ended_) return make(tasks);
  } catch (const Error& error) {
    failure_ = std::make_shared<Error>(error);
    has_ended_ = true;
  }
  return std::nullopt;
}

Schema DerivedSupply::end_input(size_t index) {
  const std::unique_ptr<Pass> input = std::move(inputs_[index]);
  append(stats_, input->stats());
  std::ranges::move(input->take_warnings(), std::back_inserter(warnings_));
  if (const sched::Failure failure = input->output().failure()) throw Error(*failure);
  const std::optional<std::string> schema = input->empty_schema();
  return schema ? decode_schema(*schema) : nullptr;
}

Stats DerivedSupply::stats() const {
  Stats stats = stats_;
  for (const auto& input : inputs_) {
    if (input) append(stats, input->stats());
  }
  return stats;
}

std::vector<std::string> DerivedSupply::take_warnings() {
  for (const auto& input : inputs_) {
    if (input) std::ranges::move(input->take_warnings(), std::back_inserter(warnings_));
  }
  return std::exchange(warnings_, {});
}

std::optional<std::string> encoded(const Schema& schema) {
  return schema ? std::optional(encode_schema(*schema)) : std::nullopt;
}

}  // namespace headrace::cluster
