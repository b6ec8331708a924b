#include "io/parquet_pruning.h"

#include <arrow/array/array_primitive.h>
#include <arrow/compute/api_scalar.h>
#include <arrow/compute/cast.h>
#include <arrow/scalar.h>
#include <arrow/table.h>
#include <arrow/type_traits.h>
#include <parquet/arrow/reader.h>
#include <parquet/metadata.h>
#include <parquet/statistics.h>

#include <algorithm>
#include <functional>

#include "block/functions.h"
#include "block/kernels.h"
#include "block/schema.h"
#include "block/value_types.h"
#include "headrace/error.h"
#include "io/labels.h"

namespace headrace {
namespace {

using arrow::Datum;

/// What statistics tell of a column. Its values need not reach the bounds, which leave out NaN.
struct Bounds {
  bool nulls = true;
  bool values = true;
  std::shared_ptr<arrow::Scalar> least;  // both null if they are unknown
  std::shared_ptr<arrow::Scalar> most;
};

/// What a condition may be for some row. If it is neither, it is null.
struct Outcomes {
  bool yes = true;
  bool no = true;
};

bool any_true(const Datum& marks) {
  if (marks.is_scalar()) return marks.scalar_as<arrow::BooleanScalar>().value;
  return marks.array_as<arrow::BooleanArray>()->true_count() > 0;
}

Datum compared(const std::string& function, const Datum& a, const Datum& b) {
  return unwrap(call_function(function, {a, b}));
}

/// Whether values stored as `stored` keep their order, and Parquet's is Arrow's.
bool keeps_order(const arrow::DataType& stored, const arrow::DataType& wanted) {
  const auto is_number = [](arrow::Type::type id) {
    return arrow::is_integer(id) || id == arrow::Type::FLOAT || id == arrow::Type::DOUBLE;
  };
  const arrow::Type::type id = stored.id();
  if (is_number(id)) return is_number(wanted.id());
  if (arrow::is_string(id)) return arrow::is_string(wanted.id());
  return id == wanted.id() && (arrow::is_temporal(id) || arrow::is_binary(id) ||
                               arrow::is_decimal(id) || id == arrow::Type::BOOL);
}

Bounds bounds_in(const Footer& footer, int row_group, const arrow::Field& wanted) {
  const int column = footer.schema->GetFieldIndex(wanted.name());
  if (column < 0) return {};
  const DataType stored = value_type_of(footer.schema->field(column)->type());
  const DataType type = value_type_of(wanted.type());
  if (!keeps_order(*stored, *type)) return {};
  const auto leaf = std::ranges::find(footer.column_of_leaf, column);
  const auto group = footer.metadata->RowGroup(row_group);
  // Null too where the writer is known to have used the wrong order.
  const auto statistics =
      group->ColumnChunk(static_cast<int>(leaf - footer.column_of_leaf.begin()))->statistics();
  if (!statistics) return {};
  Bounds bounds;
  if (statistics->HasNullCount()) {
    bounds = {statistics->null_count() > 0, statistics->null_count() < group->num_rows()};
  }
  if (!statistics->HasMinMax()) return bounds;
  check(parquet::arrow::StatisticsAsScalars(*statistics, &bounds.least, &bounds.most));
  for (auto* bound : {&bounds.least, &bounds.most}) {
    auto options = arrow::compute::CastOptions::Safe(type);
    options.allow_invalid_utf8 = true;  // a bound may be cut in the middle of a character
    *bound = unwrap(arrow::compute::Cast(*bound, options, kernels())).scalar();
  }
  // Old writers let NaN into the bounds.
  return any_true(compared("less_equal", bounds.least, bounds.most)) ? bounds : Bounds{};
}

class Judge {
 public:
  /// `constants` has one row, of the columns that are the same in every row.
  Judge(Table constants, std::function<Bounds(const std::string&)> bounds_of)
      : constants_(std::move(constants)), bounds_of_(std::move(bounds_of)) {}

  [[nodiscard]] Outcomes outcomes_of(const Expression& condition) const {
    try {
      if (const auto value = constant(condition)) {
        if (!value->is_valid) return {false, false};
        if (value->type->id() != arrow::Type::BOOL) return {};
        return {any_true(value), !any_true(value)};
      }
      if (as_column(condition) != nullptr) {
        return of_comparison("equal", condition, arrow::compute::literal(true));
      }
      return condition.call() != nullptr ? of_call(*condition.call()) : Outcomes{};
    } catch (const std::exception&) {
      return {};  // the filter or the reader reports whatever is wrong
    }
  }

 private:
  [[nodiscard]] std::shared_ptr<arrow::Scalar> constant(const Expression& expression) const {
    const bool known = std::ranges::all_of(columns_of(expression), [&](const std::string& name) {
      return constants_->schema()->GetFieldIndex(name) >= 0;
    });
    return known ? unwrap(evaluate(expression, *constants_, {})->GetScalar(0)) : nullptr;
  }

  [[nodiscard]] Outcomes of_call(const Expression::Call& call) const {
    const std::string& name = call.function_name;
    const Expression& first = call.arguments.at(0);
    if (name == "invert") {
      const Outcomes inner = outcomes_of(first);
      return {inner.no, inner.yes};
    }
    if (name == "and_kleene" || name == "or_kleene") {
      const Outcomes a = outcomes_of(first);
      const Outcomes b = outcomes_of(call.arguments.at(1));
      return name == "and_kleene" ? Outcomes{a.yes && b.yes, a.no || b.no}
                                  : Outcomes{a.yes || b.yes, a.no && b.no};
    }
    if (is_comparison(name)) return of_comparison(name, first, call.arguments.at(1));
    if (as_column(first) == nullptr) return {};
    const Bounds bounds = bounds_of_(*as_column(first));
    if (name == "is_valid") return {bounds.values, bounds.nulls};
    if (name == "is_null") {
      const auto* options = static_cast<const arrow::compute::NullOptions*>(call.options.get());
      return {bounds.nulls || (options != nullptr && options->nan_is_null), bounds.values};
    }
    if (name != "is_in" || !call.options) return {};
    const auto& options = static_cast<const arrow::compute::SetLookupOptions&>(*call.options);
    return {.yes = may_hold(bounds, options.value_set)};
  }

  [[nodiscard]] Outcomes of_comparison(const std::string& name, const Expression& left,
                                       const Expression& right) const {
    const bool column_first = as_column(left) != nullptr && !constant(left);
    const std::string* column = as_column(column_first ? left : right);
    const auto value = constant(column_first ? right : left);
    if (column == nullptr || !value || !value->is_valid) return {};
    const Bounds bounds = bounds_of_(*column);
    if (!bounds.values) return {false, false};
    if (!bounds.least) return {};
    const bool may_be_nan = arrow::is_floating(bounds.least->type->id());
    const auto holds = [&](const std::string& function, const Datum& bound) {
      return any_true(column_first ? compared(function, bound, value)
                                   : compared(function, value, bound));
    };
    if (name != "equal" && name != "not_equal") {
      const bool at_least = holds(name, bounds.least);
      const bool at_most = holds(name, bounds.most);
      return {at_least || at_most, !at_least || !at_most || may_be_nan};
    }
    const bool same = any_true(compared("less_equal", bounds.least, value)) &&
                      any_true(compared("greater_equal", bounds.most, value));
    const bool other = may_be_nan || !holds("equal", bounds.least) || !holds("equal", bounds.most);
    return name == "equal" ? Outcomes{same, other} : Outcomes{other, same};
  }

  static bool may_hold(const Bounds& bounds, const Datum& set) {
    if (bounds.nulls && set.null_count() > 0) return true;
    if (!bounds.values) return false;
    if (!bounds.least) return true;
    // The lookup does the same, and may round a value into the bounds.
    const Datum values = unwrap(arrow::compute::Cast(
        set, arrow::compute::CastOptions::Safe(bounds.least->type), kernels()));
    const Datum outside = compared("or_kleene", compared("less", values, bounds.least),
                                   compared("greater", values, bounds.most));
    return any_true(unwrap(call_function("invert", {outside})));
  }

  Table constants_;
  std::function<Bounds(const std::string&)> bounds_of_;
};

Table row_of_labels(const FileEntry& file) {
  return add_labels(arrow::Table::Make(arrow::schema({}), arrow::ArrayVector{}, 1), file);
}

}  // namespace

Pruner::Pruner(const std::vector<std::string>& filters) {
  for (const std::string& filter : filters) {
    filters_.push_back(decode_expression(filter));
    for (const std::string& name : columns_of(filters_.back())) {
      if (std::ranges::count(columns_, name) == 0) columns_.push_back(name);
    }
  }
}

std::vector<std::string> Pruner::labels_used(const FileEntry& file) const {
  std::vector<std::string> names = columns_;
  std::erase_if(names, [&](const std::string& name) {
    return std::ranges::count(file.labels, name, &Label::name) == 0;
  });
  return names;
}

bool Pruner::may_pass(const FileEntry& file, const Schema& declared) const try {
  const Table labels = row_of_labels(file);
  arrow::FieldVector fields;
  for (const std::string& name : labels_used(file)) {
    const Field field = declared ? declared->GetFieldByName(name) : nullptr;
    fields.push_back(field ? field : labels->schema()->GetFieldByName(name));
  }
  const Judge judge(conform(labels, arrow::schema(std::move(fields))),
                    [](const std::string& /*name*/) { return Bounds{}; });
  return std::ranges::all_of(filters_,
                             [&](const Expression& each) { return judge.outcomes_of(each).yes; });
} catch (const Error&) {
  return true;
}

std::vector<bool> Pruner::may_pass(const Footer& footer, const FileEntry& file,
                                   const Schema& schema) const {
  std::vector<bool> passing(footer.row_groups(), true);
  if (filters_.empty()) return passing;
  Table constants;
  try {
    arrow::FieldVector used;
    arrow::FieldVector fixed;  // labels, and columns that this file lacks
    for (const int index : column_indices(*schema, columns_, {})) {
      const Field& field = used.emplace_back(schema->field(index));
      const bool is_path = std::ranges::any_of(file.labels, [&](const Label& label) {
        return label.kind == Label::Kind::kPath && label.name == field->name();
      });
      if (is_path || footer.schema->GetAllFieldIndices(field->name()).empty()) {
        fixed.push_back(field);
      }
    }
    const Table none = unwrap(arrow::Table::MakeEmpty(arrow::schema(std::move(used))));
    for (const Expression& filter : filters_) evaluate(filter, *none, {});
    constants = conform(row_of_labels(file), arrow::schema(std::move(fixed)));
  } catch (const Error&) {
    return passing;
  }
  for (int group = 0; group < footer.row_groups(); ++group) {
    const Judge judge(constants, [&](const std::string& name) {
      return bounds_in(footer, group, *schema->GetFieldByName(name));
    });
    passing[group] = std::ranges::all_of(
        filters_, [&](const Expression& each) { return judge.outcomes_of(each).yes; });
  }
  return passing;
}

}  // namespace headrace
