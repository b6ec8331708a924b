#pragma once

#include <array>

#include "block/block.h"
#include "ops/aggregate.h"
#include "ops/groups.h"

namespace headrace {

/// What one aggregate knows of some of each group's rows. Each member has a row for each group, or
/// is null if the statistic has no use for it.
struct Partial {
  /// `field` and `values` are null for a count of rows. Throws Error for a type that does not suit.
  static Partial of(const Aggregate& aggregate, const Field& field, Array values,
                    const Groups& groups);
  /// Joins the rows of each of `groups`.
  [[nodiscard]] Partial merged(const Aggregate& aggregate, const Groups& groups) const;
  [[nodiscard]] Array result(const Aggregate& aggregate) const;

  std::array<Array*, 5> members() { return {&rows, &present, &value, &total, &squares}; }

  Array rows;
  Array present;  ///< The rows whose value is not missing.
  Array value;    ///< A sum, an extreme or a list, in the column's own type.
  Array total;    ///< The sum as a double, which cannot wrap round.
  Array squares;  ///< The sum of squared distances from the mean.
};

}  // namespace headrace
