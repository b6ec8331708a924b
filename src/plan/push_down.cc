#include "plan/push_down.h"

#include <algorithm>

#include "block/expression.h"

namespace headrace {
namespace {

using Names = std::vector<std::string>;

bool holds(const Names& names, const std::string& name) {
  return std::ranges::find(names, name) != names.end();
}

void add_names(Names& names, const Names& more) {
  for (const std::string& name : more) {
    if (!holds(names, name)) names.push_back(name);
  }
}

/// False for a column that an earlier choice removed.
bool may_give(const ParquetInput& input, const std::string& name) {
  return input.columns ? holds(*input.columns, name) : !holds(input.dropped, name);
}

/// Returns false if the step names a column that the source may not give: it then stays in the
/// plan, to fail under its own name.
bool absorb(ParquetInput& input, const Step& step) {
  const auto available = [&](const std::string& name) { return may_give(input, name); };
  if (const auto* select = std::get_if<SelectColumns>(&step.op)) {
    if (!std::ranges::all_of(select->names, available)) return false;
    for (const std::string& name : input.columns.value_or(std::vector<std::string>{})) {
      if (std::ranges::count(select->names, name) == 0) input.dropped.push_back(name);
    }
    input.columns = select->names;
    return true;
  }
  const auto* drop = std::get_if<DropColumns>(&step.op);
  if (drop == nullptr || !std::ranges::all_of(drop->names, available)) return false;
  for (const std::string& name : drop->names) {
    if (input.columns) std::erase(*input.columns, name);
    input.dropped.push_back(name);
  }
  return true;
}

/// How a step treats the columns that it names. It passes all others on.
struct ColumnUse {
  Names needed;
  Names changed;  ///< Made, replaced or removed.
};

/// Not set for a step that may do anything with any column.
std::optional<ColumnUse> use_of(const Step& step) {
  if (is_limit(step)) return ColumnUse{};
  if (const auto* drop = std::get_if<DropColumns>(&step.op)) return {{drop->names, drop->names}};
  if (const auto* filter = std::get_if<Filter>(&step.op)) {
    return ColumnUse{.needed = columns_of(decode_expression(filter->condition))};
  }
  if (const auto* rename = std::get_if<RenameColumns>(&step.op)) {
    ColumnUse use{rename->from, rename->from};
    add_names(use.changed, rename->to);
    return use;
  }
  const auto* columns = std::get_if<WithColumns>(&step.op);
  if (columns == nullptr) return std::nullopt;
  ColumnUse use{.changed = columns->names};
  for (const std::string& value : columns->values) {
    add_names(use.needed, columns_of(decode_expression(value)));
  }
  return use;
}

/// Tells a Parquet source what the steps after it will do with its columns and rows.
class Scan {
 public:
  /// If it is `limited`, rows that it leaves out would change which others are counted.
  Scan(ParquetInput& input, bool limited) : input_(input), limited_(limited) {}

  /// Takes each step in turn. Returns whether the source now does all its work.
  bool takes_over(Step& step) {
    if (ended_) return false;
    if (untouched_ && absorb(input_, step)) return true;
    if (auto* drop = std::get_if<DropColumns>(&step.op)) {
      std::erase_if(drop->names, [&](const std::string& name) {
        return !holds(needed_, name) && !holds(changed_, name) &&
               absorb(input_, {.op = DropColumns{{name}}});
      });
      if (drop->names.empty()) return true;
    }
    untouched_ = false;
    if (const std::optional<ColumnUse> use = use_of(step)) {
      pass(step, *use);
    } else {
      if (const auto* select = std::get_if<SelectColumns>(&step.op)) keep_only(select->names);
      ended_ = true;
    }
    return false;
  }

 private:
  /// Those of the names that still stand for the source's own columns.
  [[nodiscard]] Names unchanged(Names names) const {
    std::erase_if(names, [&](const std::string& name) { return holds(changed_, name); });
    return names;
  }

  void pass(const Step& step, const ColumnUse& use) {
    Names own = unchanged(use.needed);
    add_names(needed_, own);
    limited_ |= is_limit(step);
    const auto* filter = std::get_if<Filter>(&step.op);
    if (filter != nullptr && !limited_ && own == use.needed) {
      input_.filters.push_back(filter->condition);
    }
    std::erase_if(own, [&](const std::string& name) { return !may_give(input_, name); });
    add_names(input_.needed, own);
    add_names(changed_, use.changed);
  }

  void keep_only(const Names& selected) {
    Names names = needed_;
    add_names(names, unchanged(selected));
    absorb(input_, {.op = SelectColumns{std::move(names)}});
  }

  ParquetInput& input_;
  bool limited_;
  bool untouched_ = true;  // no step so far stays in the plan
  bool ended_ = false;
  Names needed_;
  Names changed_;
};

}  // namespace

bool has_udf(const LogicalPlan& plan) {
  return std::ranges::any_of(plan.steps,
                             [](const Step& step) { return std::holds_alternative<Udf>(step.op); });
}

LogicalPlan push_down(LogicalPlan plan) {
  auto* source = std::get_if<SourceSpec>(&plan.origin.input);
  const bool reads_files = source != nullptr && listing_of(*source) != nullptr;
  if (!reads_files && !has_udf(plan)) plan.most_skips = 0;  // there is nothing that can fail
  if (source != nullptr) source->skips_unreadable = plan.most_skips != 0;
  std::vector<Step> steps;
  for (Step& step : plan.steps) {
    // Where errors are tolerated, nothing is known to keep its rows.
    if (const auto* limit = std::get_if<Limit>(&step.op);
        limit != nullptr && plan.most_skips == 0) {
      const auto place = std::find_if_not(steps.rbegin(), steps.rend(), keeps_rows).base();
      if (place == steps.begin() && takes_limit(plan.origin)) {
        tighten(plan.origin.row_limit, limit->rows);
      } else {
        steps.insert(place, std::move(step));
      }
      continue;
    }
    steps.push_back(std::move(step));
  }
  plan.steps.clear();
  std::optional<Scan> scan;
  if (auto* parquet = input_of<ParquetInput>(plan.origin)) {
    scan.emplace(*parquet, plan.origin.row_limit.has_value());
  }
  for (Step& step : steps) {
    if (!scan || !scan->takes_over(step)) plan.steps.push_back(std::move(step));
  }
  return plan;
}

}  // namespace headrace
