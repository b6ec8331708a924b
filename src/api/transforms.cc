// The methods of Dataset that add a step.

#include <arrow/buffer.h>

#include <set>

#include "api/access.h"
#include "api/pass.h"
#include "block/expression.h"

namespace headrace::data {
namespace {

using detail::Access;

std::string listed(const std::vector<std::string>& names) {
  std::string text;
  for (const std::string& name : names) text += std::to_string(name.size()) + ":" + name;
  return text;
}

std::vector<std::string> distinct(std::vector<std::string> names) {
  for (std::set<std::string> seen; const std::string& name : names) {
    if (!seen.insert(name).second) throw InvalidError("column \"" + name + "\" is named twice");
  }
  return names;
}

std::string encoded(const Expression& expression) {
  if (!expression.is_valid()) throw InvalidError("the expression is empty");
  return detail::typed(
      [&] { return unwrap(arrow::compute::Serialize(expression), "the expression")->ToString(); });
}

detail::Plan with_function(const detail::Plan& plan, const std::string& kind,
                           BatchFunction function, const MapOptions& options) {
  const auto workers = static_cast<int32_t>(detail::positive("concurrency", options.concurrency));
  const Udf udf{.batch_rows = detail::positive("batch_size", options.batch_size),
                .stateful = function.is_stateful(),
                .expands = function.is_generator(),
                .concurrency = {.at_start = function.is_stateful() ? workers : 0, .most = workers}};
  detail::Plan longer =
      plan.then({kind + "(" + options.name + ")", udf}, std::to_string(udf.batch_rows));
  longer.functions.push_back(std::make_shared<BatchFunction>(std::move(function)));
  return longer;
}

}  // namespace

Dataset::Dataset(detail::Plan plan)
    : plan_(std::make_shared<detail::Plan>(std::move(plan))),
      record_(std::make_shared<detail::Record>()) {}

Dataset Access::dataset_of(Plan plan) { return Dataset(std::move(plan)); }

Dataset Dataset::map_batches(BatchFunction function, const MapOptions& options) const {
  return Dataset(with_function(*plan_, "MapBatches", std::move(function), options));
}

Dataset Dataset::filter(std::function<bool(const Row&)> predicate,
                        const MapOptions& options) const {
  if (!predicate) throw InvalidError("filter() needs a predicate");
  if (options.batch_size) throw InvalidError("filter() takes one row at a time, and no batch_size");
  const auto keep = [predicate = std::move(predicate)](const Batch& batch) {
    return Access::rows_where(batch, predicate);
  };
  return Dataset(with_function(*plan_, "Filter", keep, options));
}

Dataset Dataset::filter(const Expression& condition) const {
  Step step{"Filter", Filter{encoded(condition)}};
  return Dataset(plan_->then(std::move(step), listed(columns_of(condition))));
}

Dataset Dataset::with_column(const std::string& name, const Expression& value) const {
  return Dataset(plan_->then({"WithColumns", WithColumns{{name}, {encoded(value)}}}, name));
}

Dataset Dataset::select_columns(const std::vector<std::string>& names) const {
  return Dataset(plan_->then({"SelectColumns", SelectColumns{distinct(names)}}, listed(names)));
}

Dataset Dataset::drop_columns(const std::vector<std::string>& names) const {
  return Dataset(plan_->then({"DropColumns", DropColumns{distinct(names)}}, listed(names)));
}

Dataset Dataset::rename_columns(const std::map<std::string, std::string>& names) const {
  RenameColumns rename;
  for (const auto& [from, to] : names) {
    rename.from.push_back(from);
    rename.to.push_back(to);
  }
  const std::string settings = listed(rename.from) + listed(distinct(rename.to));
  return Dataset(plan_->then({"RenameColumns", std::move(rename)}, settings));
}

Dataset Dataset::limit(int64_t rows) const {
  const Limit step{detail::at_least(0, "limit", rows)};
  return Dataset(plan_->then({"Limit(" + std::to_string(rows) + ")", step}));
}

Dataset Dataset::with_context(const DataContext& context) const {
  constexpr int64_t kLargestBlock = int64_t{1} << 40;
  detail::Plan plan = *plan_;
  plan.logical.block_bytes = std::min(
      detail::at_least(1, "target_max_block_size", context.target_max_block_size), kLargestBlock);
  plan.logical.ordered = context.preserve_order;
  plan.epochs = detail::new_epoch_counter();
  return Dataset(std::move(plan));
}

}  // namespace headrace::data
