#pragma once

#include <cstdint>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "block/block.h"

namespace headrace {

/// Which rows of a table have the same keys.
struct Groups {
  /// These two throw an Error, which names `place`, for a column that cannot be a key.
  static Groups of(const arrow::Table& table, const std::vector<std::string>& keys,
                   std::string_view place);
  /// For rows that are sorted by their keys. The groups keep that order.
  static Groups of_sorted(const arrow::Table& table, const std::vector<std::string>& keys,
                          std::string_view place);

  [[nodiscard]] int64_t size() const { return std::ssize(firsts); }
  /// Calls one of Arrow's grouped kernels, such as "hash_sum".
  [[nodiscard]] Array reduce(const std::string& kernel, const Array& values) const;
  /// A list of each group's values. If `distinct`, it has only the first of those that are equal.
  [[nodiscard]] Array collect(const Array& values, bool distinct, bool with_nulls) const;
  /// For a list in each row: the same groups, over the lists' items.
  [[nodiscard]] Groups of_items(const arrow::LargeListArray& lists) const;

  std::vector<uint32_t> ids;    ///< Each row's group.
  std::vector<int64_t> firsts;  ///< Each group's first row.
};

}  // namespace headrace
