#include "plan/planner.h"

#include <algorithm>

#include "block/ipc.h"
#include "plan/metadata.h"

namespace headrace {
namespace {

/// A shuffle's window has a lane for each so many bytes, within these bounds.
constexpr int64_t kBytesPerLane = 16 << 20;
constexpr int64_t kFewestLanes = 8;
constexpr int64_t kMostLanes = 64;

/// A range can make its blocks the size of the batches, which then need no cutting.
bool align_range(Origin& origin, int64_t batch_rows) {
  auto* range = input_of<RangeInput>(origin);
  if (range == nullptr || std::get<SourceSpec>(origin.input).parts > 0) return false;
  range->block_rows = batch_rows;
  return true;
}

bool joins(PhysicalPlan& plan, const Udf& udf, Fusion fusion) {
  const SegmentPlan& last = plan.segments.back();
  const bool follows_source = plan.segments.size() == 1 && !last.in_process;
  Concurrency shared = last.concurrency;
  const auto* source = std::get_if<SourceSpec>(&plan.origin.input);
  const bool retries_reads = source != nullptr && !source->retried_errors.empty();
  if (follows_source && !retries_reads && shared.retries == Concurrency{}.retries) {
    shared.retries = udf.concurrency.retries;
  }
  if (udf.stateful || last.stateful || last.row_limit || udf.concurrency != shared) return false;
  if (udf.batch_rows > 0) return follows_source && align_range(plan.origin, udf.batch_rows);
  if (follows_source) return fusion.after_source;
  // Fused, a skipped error would also lose whatever the steps before had yet to make of their
  // batch.
  if (plan.most_skips != 0) return false;
  return fusion.after_expansion || std::ranges::none_of(last.steps, expands);
}

/// Several lanes are several pipelines, each with its own workers and batches. So they are only for
/// steps to which that is nothing, and for tasks so long that a window would hold few.
ShuffleStream::Input lanes_for(const LogicalPlan& plan, int64_t window_bytes) {
  const LogicalPlan pushed = push_down(plan);
  if (std::holds_alternative<DerivedInput>(pushed.origin.input) ||
      std::ranges::any_of(pushed.steps, is_limit)) {
    return {.lanes = 0};
  }
  const auto is_plain = [](const Step& step) {
    const auto* udf = std::get_if<Udf>(&step.op);
    return udf == nullptr || (!udf->stateful && udf->batch_rows == 0 && udf->concurrency.most == 0);
  };
  const auto* source = std::get_if<SourceSpec>(&pushed.origin.input);
  if (source == nullptr || !std::ranges::all_of(pushed.steps, is_plain)) return {.lanes = 1};
  const Source::Layout layout = open_source(*source, plan.block_bytes)->layout();
  const int64_t lanes = std::clamp(window_bytes / kBytesPerLane, kFewestLanes, kMostLanes);
  const bool is_long = layout.blocks_per_task > window_bytes / lanes / plan.block_bytes;
  return {.lanes = static_cast<int32_t>(is_long ? std::clamp<int64_t>(layout.tasks, 1, lanes) : 1)};
}

void add_lanes(ShuffleStream& shuffle, const DerivedInput& input) {
  bool all_known = input.plans.size() > 1;
  for (const auto& plan : input.plans) {
    shuffle.inputs.push_back(lanes_for(*plan, shuffle.window_bytes));
    const std::optional<int64_t> rows = all_known ? known_rows(*plan) : std::nullopt;
    all_known = rows.has_value();
    shuffle.inputs.back().weight = std::max<int64_t>(rows.value_or(1), 1);
  }
  for (ShuffleStream::Input& each : shuffle.inputs) each.weight = all_known ? each.weight : 1;
}

/// With these a repartition can stream, and a union's first blocks have the later inputs' columns.
void add_metadata(DerivedInput& input, const std::string& name) {
  auto* shuffle = std::get_if<ShuffleStream>(&input.derivation);
  if (shuffle != nullptr) add_lanes(*shuffle, input);
  const auto* repartition = std::get_if<Repartition>(&input.derivation);
  if (repartition != nullptr && repartition->cut.parts > 0) input.rows = known_derived_rows(input);
  if (!std::holds_alternative<Union>(input.derivation) && shuffle == nullptr) return;
  DerivedInput known{Union{}};
  std::ranges::copy_if(input.plans, std::back_inserter(known.plans),
                       [](const auto& plan) { return known_schema(*plan) != nullptr; });
  if (const Schema schema = known_derived_schema(known, name))
    input.schema = encode_schema(*schema);
}

}  // namespace

Fusion fusion_for(Source::Layout layout, int64_t block_bytes, int cores, int64_t budget) {
  const bool many = layout.tasks >= cores;
  // All tasks but the oldest must hold their output until its turn, in half the budget.
  const bool brief = layout.blocks_per_task * (cores - 1) <= budget / 2 / block_bytes;
  return {.after_source = layout.blocks_per_task <= 1 || (many && brief), .after_expansion = many};
}

PhysicalPlan fuse(LogicalPlan plan, Fusion fusion) {
  PhysicalPlan physical{.origin = std::move(plan.origin),
                        .block_bytes = plan.block_bytes,
                        .ordered = plan.ordered,
                        .most_skips = plan.most_skips};
  physical.segments.push_back(
      {.name = physical.origin.name, .concurrency = physical.origin.concurrency});
  if (const auto* stored = std::get_if<StoredInput>(&physical.origin.input);
      stored != nullptr && stored->schema) {
    physical.segments[0].steps.push_back({physical.origin.name, Conform{*stored->schema}});
  }
  for (Step& step : plan.steps) {
    const auto* udf = std::get_if<Udf>(&step.op);
    if (udf != nullptr && !joins(physical, *udf, fusion)) {
      physical.segments.push_back({.batch_rows = udf->batch_rows,
                                   .concurrency = udf->concurrency,
                                   .stateful = udf->stateful});
    } else if (udf == nullptr && physical.segments.back().row_limit && !keeps_rows(step) &&
               !is_limit(step)) {
      // Only a step that keeps its rows may run before the segment's limit is applied.
      physical.segments.emplace_back();
    }
    SegmentPlan& segment = physical.segments.back();
    segment.name += (segment.name.empty() ? "" : "->") + step.name;
    segment.in_process |= udf != nullptr;
    if (udf != nullptr) segment.concurrency = udf->concurrency;
    if (const auto* limit = std::get_if<Limit>(&step.op)) {
      tighten(segment.row_limit, limit->rows);
    } else {
      segment.steps.push_back(std::move(step));
    }
  }
  return physical;
}

std::pair<PhysicalPlan, Spread> make_spread(const LogicalPlan& plan, int cores, int64_t budget,
                                            std::optional<Bundle> bundle) {
  PhysicalPlan physical = make_physical(plan, cores, budget);
  physical.ordered = true;  // a block is known by its place, should it have to be made again
  Spread spread;
  if (const auto* source = std::get_if<SourceSpec>(&physical.origin.input)) {
    spread.layout = open_source(*source, plan.block_bytes)->layout();
  } else if (const auto* stored = std::get_if<StoredInput>(&physical.origin.input)) {
    const int64_t blocks = std::max<int64_t>(stored->blocks, 1);
    spread.layout = {stored->blocks, divide_up(stored->bytes / blocks, plan.block_bytes)};
  }
  if (bundle) {
    if (!physical.segments.back().stateful) {
      throw Error(ErrorKind::kInvalid, "a sink must be a stateful function, and the last step");
    }
    spread.sink = {std::move(physical.segments.back()), *bundle};
    physical.segments.pop_back();
  }
  return {std::move(physical), std::move(spread)};
}

PhysicalPlan make_physical(const LogicalPlan& plan, int cores, int64_t budget) {
  LogicalPlan pushed = push_down(plan);
  Source::Layout layout;
  if (const auto* stored = std::get_if<StoredInput>(&pushed.origin.input)) {
    layout = {stored->blocks, 1};
  } else if (auto* derived = std::get_if<DerivedInput>(&pushed.origin.input)) {
    add_metadata(*derived, pushed.origin.name);
    // Its one task runs on a thread, and any function after it on every core.
    return fuse(std::move(pushed), {.after_source = false});
  } else if (!pushed.steps.empty()) {
    layout = open_source(std::get<SourceSpec>(pushed.origin.input), plan.block_bytes)->layout();
  }
  Fusion fusion = fusion_for(layout, plan.block_bytes, cores, budget);
  const auto* source = std::get_if<SourceSpec>(&plan.origin.input);
  if (source != nullptr && std::holds_alternative<HostedFiles>(source->file_system)) {
    fusion.after_source = false;
  }
  return fuse(std::move(pushed), fusion);
}

}  // namespace headrace
