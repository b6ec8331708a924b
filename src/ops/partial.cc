#include "ops/partial.h"

#include <arrow/array.h>
#include <arrow/buffer_builder.h>
#include <arrow/compute/cast.h>
#include <arrow/compute/exec.h>
#include <arrow/scalar.h>

#include <algorithm>
#include <cmath>
#include <limits>

#include "block/dense.h"
#include "block/kernels.h"
#include "block/schema.h"
#include "block/value_types.h"
#include "headrace/error.h"

namespace headrace {
namespace {

using enum Statistic;

Array run_kernel(const std::string& name, const std::vector<arrow::Datum>& arguments) {
  return unwrap(arrow::compute::CallFunction(name, arguments, kernels())).make_array();
}

Array converted(const Array& values, const DataType& type) {
  if (values->type()->Equals(type)) return values;
  return unwrap(
      arrow::compute::Cast(*values, type, arrow::compute::CastOptions::Unsafe(), kernels()));
}

template <class T>
Array array_of(std::vector<T> values) {
  const int64_t rows = std::ssize(values);
  return dense_array(std::is_integral_v<T> ? arrow::int64() : arrow::float64(),
                     arrow::Buffer::FromVector(std::move(values)), rows);
}

template <class T>
const T* values_of(const Array& array) {
  return array->data()->GetValues<T>(1);
}

/// Makes null the rows for which `is_kept` is false.
template <class Test>
Array masked(const Array& values, Test is_kept) {
  int64_t row = 0;
  while (row < values->length() && is_kept(row)) ++row;
  if (row == values->length() || values->type_id() == arrow::Type::NA) return values;
  arrow::TypedBufferBuilder<bool> valid;
  check(valid.Append(values->offset(), false));
  check(valid.Reserve(values->length()));
  for (row = 0; row < values->length(); ++row)
    valid.UnsafeAppend(values->IsValid(row) && is_kept(row));
  const auto data = values->data()->Copy();
  data->buffers[0] = unwrap(valid.Finish());
  data->null_count = arrow::kUnknownNullCount;
  return arrow::MakeArray(data);
}

template <class T>
Array nan_to_null(const Array& values) {
  return masked(
      values, [numbers = values_of<T>(values)](int64_t row) { return !std::isnan(numbers[row]); });
}

/// The values in a type that Arrow's grouped kernels take.
Array plain_values(const Array& values) {
  switch (values->type_id()) {
    case arrow::Type::DICTIONARY:
      return plain_values(converted(values, value_type_of(values->type())));
    case arrow::Type::HALF_FLOAT:
      return converted(values, arrow::float32());
    case arrow::Type::STRING_VIEW:
      return converted(values, arrow::large_utf8());
    case arrow::Type::BINARY_VIEW:
      return converted(values, arrow::large_binary());
    default:
      return values;
  }
}

Array missing_as_null(const Array& values) {
  if (values->type_id() == arrow::Type::FLOAT) return nan_to_null<float>(values);
  return values->type_id() == arrow::Type::DOUBLE ? nan_to_null<double>(values) : values;
}

/// Adds up `term` over each group's rows, but for those where `values`, if given, is null.
template <class T, class Term>
std::vector<T> add_up(const Groups& groups, const Array& values, Term term) {
  std::vector<T> sums(groups.size());
  const bool has_nulls = values && values->null_count() > 0;
  for (int64_t row = 0; row < std::ssize(groups.ids); ++row) {
    if (!has_nulls || values->IsValid(row)) sums[groups.ids[row]] += term(row);
  }
  return sums;
}

template <class T>
Array sums_of(const Groups& groups, const Array& values) {
  return array_of(add_up<T>(groups, values,
                            [terms = values_of<T>(values)](int64_t row) { return terms[row]; }));
}

Array counts_of(const Groups& groups, const Array& values) {
  return array_of(add_up<int64_t>(groups, values, [](int64_t /*row*/) { return 1; }));
}

Array as_doubles(const Array& values) {
  const arrow::Type::type id = values->type_id();
  if (!arrow::is_numeric(id) && !arrow::is_decimal(id) && id != arrow::Type::BOOL &&
      id != arrow::Type::NA) {
    throw Error(ErrorKind::kSchema,
                "it needs numbers, but the column is " + values->type()->ToString());
  }
  return converted(values, arrow::float64());
}

double mean_at(const Partial& partial, int64_t row) {
  return values_of<double>(partial.total)[row] /
         static_cast<double>(std::max<int64_t>(values_of<int64_t>(partial.present)[row], 1));
}

/// Makes `Partial::value`, of values or of earlier such results alike.
Array reduced(Statistic statistic, const Array& values, const Groups& groups) {
  if (values->type_id() == arrow::Type::NA)
    return std::make_shared<arrow::NullArray>(groups.size());
  if (values->type_id() == arrow::Type::DURATION) {
    return unwrap(
        reduced(statistic, unwrap(values->View(arrow::int64())), groups)->View(values->type()));
  }
  if (arrow::is_nested(values->type()->storage_id())) {
    throw Error(ErrorKind::kSchema,
                "it needs single values, but the column is " + values->type()->ToString());
  }
  if (statistic == kSum) return groups.reduce("hash_sum", values);
  return groups.reduce(statistic == kMin ? "hash_min" : "hash_max", values);
}

bool is_distinct(Statistic statistic) {
  return statistic == kUnique || statistic == kCountDistinct;
}

bool is_listed(Statistic statistic) {
  return is_distinct(statistic) || statistic == kList || statistic == kQuantile;
}

Array checked_sums(const Partial& partial) {
  if (!arrow::is_integer(partial.value->type()->id()) &&
      partial.value->type_id() != arrow::Type::DURATION) {
    return partial.value;
  }
  const bool is_unsigned = partial.value->type_id() == arrow::Type::UINT64;
  for (int64_t row = 0; row < partial.value->length(); ++row) {
    if (partial.value->IsNull(row)) continue;
    const double sum = is_unsigned ? static_cast<double>(values_of<uint64_t>(partial.value)[row])
                                   : static_cast<double>(values_of<int64_t>(partial.value)[row]);
    // Each time that an integer sum wraps round, it moves by 2**64.
    if (std::abs(sum - values_of<double>(partial.total)[row]) > 0x1p63) {
      throw Error(ErrorKind::kInvalid,
                  "the sum does not fit 64 bits. Cast the column to a float or a decimal");
    }
  }
  return partial.value;
}

double quantile_of(const arrow::LargeListArray& lists, int64_t row, double share) {
  const double* first = values_of<double>(lists.values()) + lists.value_offset(row);
  std::vector<double> values(first, first + lists.value_length(row));
  if (values.empty()) return 0;
  const double place = share * static_cast<double>(values.size() - 1);
  const auto lower = values.begin() + static_cast<int64_t>(place);
  std::ranges::nth_element(values, lower);
  const double beyond = place - std::floor(place);
  return beyond == 0 ? *lower
                     : std::lerp(*lower, *std::min_element(lower + 1, values.end()), beyond);
}

template <class T, class Value>
Array for_each_group(const Partial& partial, Value value) {
  std::vector<T> results(partial.rows->length());
  for (int64_t row = 0; row < std::ssize(results); ++row) results[row] = value(row);
  return array_of(std::move(results));
}

}  // namespace

Partial Partial::of(const Aggregate& aggregate, const Field& field, Array values,
                    const Groups& groups) {
  const Statistic statistic = aggregate.statistic;
  Partial made{.rows = counts_of(groups, nullptr)};
  made.present = made.rows;
  if (!values) return made;
  if (is_pickled(field) && statistic != kCount && statistic != kMissingPercentage) {
    throw Error(ErrorKind::kSchema, "the column holds Python objects");
  }
  const Array given = plain_values(values);
  values = missing_as_null(given);
  if (values->null_count() > 0) made.present = counts_of(groups, values);
  // A column of NaN alone may stand for any type.
  if (without_guess(field) != field) values = std::make_shared<arrow::NullArray>(values->length());

  if (statistic == kQuantile) {
    made.value = groups.collect(as_doubles(values), /*distinct=*/false, /*with_nulls=*/false);
  } else if (is_listed(statistic)) {
    const bool with_missing = !aggregate.ignore_missing;
    made.value =
        groups.collect(with_missing ? given : values, is_distinct(statistic), with_missing);
  } else if (statistic == kMin || statistic == kMax) {
    made.value = reduced(statistic, values, groups);
  } else if (statistic == kAbsMax) {
    const bool is_null = values->type_id() == arrow::Type::NA;
    made.value = reduced(statistic, is_null ? values : run_kernel("abs_checked", {values}), groups);
  } else if (statistic == kSum) {
    const bool is_time = values->type_id() == arrow::Type::DURATION;
    made.total = sums_of<double>(
        groups, as_doubles(is_time ? unwrap(values->View(arrow::int64())) : values));
    made.value = reduced(statistic, values, groups);
  } else if (statistic == kMean || statistic == kStd) {
    const Array numbers = as_doubles(values);
    made.total = sums_of<double>(groups, numbers);
    if (statistic == kMean) return made;
    const Array means =
        for_each_group<double>(made, [&](int64_t row) { return mean_at(made, row); });
    made.squares = array_of(add_up<double>(
        groups, numbers,
        [&, terms = values_of<double>(numbers), mean = values_of<double>(means)](int64_t row) {
          const double distance = terms[row] - mean[groups.ids[row]];
          return distance * distance;
        }));
  }
  return made;
}

Partial Partial::merged(const Aggregate& aggregate, const Groups& groups) const {
  const Statistic statistic = aggregate.statistic;
  Partial made{.rows = sums_of<int64_t>(groups, rows),
               .present = sums_of<int64_t>(groups, present)};
  if (total->type_id() != arrow::Type::NA) made.total = sums_of<double>(groups, total);
  if (is_listed(statistic)) {
    const auto& lists = static_cast<const arrow::LargeListArray&>(*value);
    made.value = groups.of_items(lists).collect(unwrap(lists.Flatten()), is_distinct(statistic),
                                                /*with_nulls=*/true);
  } else {
    made.value = reduced(statistic, value, groups);
  }
  if (statistic != kStd) return made;
  made.squares = array_of(add_up<double>(groups, nullptr, [&](int64_t row) {
    const auto count = static_cast<double>(values_of<int64_t>(present)[row]);
    const double distance = count == 0 ? 0 : mean_at(*this, row) - mean_at(made, groups.ids[row]);
    return values_of<double>(squares)[row] + (count * distance * distance);
  }));
  return made;
}

Array Partial::result(const Aggregate& aggregate) const {
  const auto* all = values_of<int64_t>(rows);
  const auto* known = values_of<int64_t>(present);
  const auto lists = [&] { return static_cast<const arrow::LargeListArray*>(value.get()); };
  Array made = value;
  switch (aggregate.statistic) {
    case kCount:
      return aggregate.ignore_missing ? present : rows;
    case kMissingPercentage:
      return for_each_group<double>(*this, [&](int64_t row) {
        return static_cast<double>(all[row] - known[row]) / static_cast<double>(all[row]) * 100;
      });
    case kList:
    case kUnique:
      return value;
    case kCountDistinct:
      return for_each_group<int64_t>(*this,
                                     [&](int64_t row) { return lists()->value_length(row); });
    case kMin:
    case kMax:
    case kAbsMax:
      break;
    case kSum:
      made = checked_sums(*this);
      break;
    case kMean:
      made = for_each_group<double>(*this, [&](int64_t row) { return mean_at(*this, row); });
      break;
    case kStd:
      made = for_each_group<double>(*this, [&](int64_t row) {
        const double freedom = static_cast<double>(known[row]) - aggregate.parameter;
        return freedom > 0 ? std::sqrt(values_of<double>(squares)[row] / freedom)
                           : std::numeric_limits<double>::quiet_NaN();
      });
      break;
    case kQuantile:
      made = for_each_group<double>(
          *this, [&](int64_t row) { return quantile_of(*lists(), row, aggregate.parameter); });
      break;
  }
  return masked(made, [&](int64_t row) {
    return known[row] > 0 && (aggregate.ignore_missing || known[row] == all[row]);
  });
}

}  // namespace headrace
