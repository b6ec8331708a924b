#include "ops/operator.h"

#include <algorithm>

#include "headrace/error.h"
#include "ops/columns.h"

namespace headrace {

OperatorChain::OperatorChain(const std::vector<Step>& steps, UdfHost* host, int64_t block_bytes,
                             StepClock& clock)
    : clock_(clock) {
  for (size_t at = 0; at < steps.size();) {
    const size_t part = parts_.emplace_back(StepClock::kFirstStep + at);
    std::vector<Step> udfs;
    while (at < steps.size() && std::holds_alternative<Udf>(steps[at].op)) {
      udfs.push_back(steps[at++]);
    }
    if (udfs.empty()) {
      operators_.push_back(make_column_operator(steps[at++]));
    } else if (host != nullptr) {
      operators_.push_back(
          host->open(udfs, block_bytes, [&clock, part](size_t step) { clock.enter(part + step); }));
    } else {
      throw Error(ErrorKind::kEngine, udfs.front().name + " can only run in a worker process");
    }
  }
}

bool OperatorChain::emits_last() const {
  return std::ranges::all_of(operators_, &Operator::emits_last);
}

void OperatorChain::run_from(size_t index, Block block, const Emit& emit) {
  if (index == operators_.size()) {
    emit(std::move(block));
    return;
  }
  const StepClock::Visit visit(clock_, parts_[index]);
  operators_[index]->process(std::move(block),
                             [&](Block made) { run_from(index + 1, std::move(made), emit); });
}

}  // namespace headrace
