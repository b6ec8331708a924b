#include "plan/metadata.h"

#include <arrow/table.h>

#include <algorithm>

#include "block/ipc.h"
#include "derive/derive.h"
#include "ops/operator.h"
#include "plan/push_down.h"

namespace headrace {
namespace {

Source::Size origin_size(const LogicalPlan& plan) {
  Source::Size size;
  if (const auto* stored = std::get_if<StoredInput>(&plan.origin.input)) {
    size = {stored->rows, stored->bytes};
  } else {
    size = open_source(std::get<SourceSpec>(plan.origin.input), plan.block_bytes)->size();
  }
  const int64_t rows = plan.origin.row_limit.value_or(size.rows);
  if (rows >= size.rows) return size;
  const double row_bytes = static_cast<double>(size.bytes) / static_cast<double>(size.rows);
  return {rows, static_cast<int64_t>(row_bytes * static_cast<double>(rows))};
}

Schema origin_schema(const LogicalPlan& plan) {
  if (const auto* stored = std::get_if<StoredInput>(&plan.origin.input)) {
    return stored->schema ? decode_schema(*stored->schema) : nullptr;
  }
  if (const auto* derived = std::get_if<DerivedInput>(&plan.origin.input)) {
    return known_derived_schema(*derived, plan.origin.name);
  }
  return open_source(std::get<SourceSpec>(plan.origin.input), plan.block_bytes)->schema();
}

}  // namespace

Schema known_derived_schema(const DerivedInput& input, const std::string& name) {
  std::vector<Schema> schemas;
  for (const auto& plan : input.plans) {
    if (!schemas.emplace_back(known_schema(*plan))) return nullptr;
  }
  return derived_schema(input.derivation, name, schemas);
}

std::optional<int64_t> known_derived_rows(const DerivedInput& input) {
  std::vector<int64_t> rows;
  for (const auto& plan : input.plans) {
    const std::optional<int64_t> known = known_rows(*plan);
    if (!known) return std::nullopt;
    rows.push_back(*known);
  }
  return derived_rows(input.derivation, rows);
}

Schema known_schema(const LogicalPlan& plan) {
  if (has_udf(plan)) return nullptr;
  LogicalPlan pushed = push_down(plan);
  std::erase_if(pushed.steps, is_limit);
  Schema schema = origin_schema(pushed);
  if (!schema) return nullptr;
  StepClock clock(pushed.steps.size());
  OperatorChain(pushed.steps, nullptr, plan.block_bytes, clock)
      .process({unwrap(arrow::Table::MakeEmpty(schema))},
               [&](const Block& block) { schema = block.table->schema(); });
  return schema;
}

std::optional<int64_t> known_rows(const LogicalPlan& plan) {
  // Even a function that keeps its rows may raise, and counting must not hide that.
  if (has_udf(plan)) return std::nullopt;
  const LogicalPlan pushed = push_down(plan);
  const auto* derived = std::get_if<DerivedInput>(&pushed.origin.input);
  if (pushed.most_skips != 0 || (derived == nullptr && !takes_limit(pushed.origin)) ||
      !std::ranges::all_of(pushed.steps,
                           [](const Step& step) { return keeps_rows(step) || is_limit(step); })) {
    return std::nullopt;
  }
  std::optional<int64_t> rows =
      derived != nullptr ? known_derived_rows(*derived) : origin_size(pushed).rows;
  if (!rows) return std::nullopt;
  known_schema(plan);  // reports an unknown column
  for (const Step& step : pushed.steps) {
    if (is_limit(step)) tighten(rows, std::get<Limit>(step.op).rows);
  }
  return rows;
}

std::optional<int64_t> known_rows_of(const PhysicalPlan& plan) {
  const auto* source = std::get_if<SourceSpec>(&plan.origin.input);
  if (std::holds_alternative<DerivedInput>(plan.origin.input) ||
      (source != nullptr && std::holds_alternative<HostedFiles>(source->file_system))) {
    return std::nullopt;
  }
  LogicalPlan logical{plan.origin, {}, plan.block_bytes, plan.ordered, plan.most_skips};
  for (const SegmentPlan& segment : plan.segments) {
    logical.steps.insert(logical.steps.end(), segment.steps.begin(), segment.steps.end());
    if (segment.row_limit) logical.steps.push_back({segment.name, Limit{*segment.row_limit}});
  }
  return known_rows(logical);
}

std::optional<int64_t> known_bytes(const LogicalPlan& plan) {
  const LogicalPlan pushed = push_down(plan);
  if (!pushed.steps.empty() || !takes_limit(pushed.origin)) return std::nullopt;
  return origin_size(pushed).bytes;
}

}  // namespace headrace
