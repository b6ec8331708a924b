#pragma once

#include <cstdint>

#include "plan/plan.h"
#include "plan/push_down.h"

namespace headrace {

/// What the machine has to say in fusion. It changes no block.
struct Fusion {
  /// If false, reading gets a segment of its own, and the functions after it share its blocks.
  bool after_source = true;
  /// Likewise for a function that expands.
  bool after_expansion = true;
};

/// Fuses only where the tasks are short and many enough to keep the cores busy in order. Pure.
Fusion fusion_for(Source::Layout layout, int64_t block_bytes, int cores, int64_t budget);

/// Groups a plan's steps into segments. Pure.
PhysicalPlan fuse(LogicalPlan plan, Fusion fusion);

/// Pushes down, chooses the fusion, and fuses. It may read a few of the source's footers.
PhysicalPlan make_physical(const LogicalPlan& plan, int cores, int64_t budget);
/// The same for a cluster, given a node's cores and budget. With `bundle`, the last step is the
/// sink.
std::pair<PhysicalPlan, Spread> make_spread(const LogicalPlan& plan, int cores, int64_t budget,
                                            std::optional<Bundle> bundle);

}  // namespace headrace
