#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "block/block.h"
#include "block/tensor.h"

namespace headrace {

/// Returns the narrowest schema that holds the rows of both: `earlier`'s columns, then the new
/// ones. Null widens to any type, integers to floats, and fixed tensors to ragged ones. It is
/// `earlier` itself if that is wide enough. A conflict throws an Error that names the column and
/// says where each type was seen.
Schema widen(const Schema& earlier, const Schema& later, std::string_view earlier_place,
             std::string_view later_place);

/// Follows the schema that holds every block of a stream so far.
class WidestSchema {
 public:
  /// `origin` names the blocks' maker in errors.
  explicit WidestSchema(const std::string& origin) : place_("one block from " + origin) {}

  /// Returns whether the schema has changed. Throws Error at a conflict.
  bool add(const Schema& schema) {
    const Schema wider = widest_ ? widen(widest_, schema, place_, "a later one") : schema;
    return std::exchange(widest_, wider) != wider;
  }
  /// Null before the first block.
  [[nodiscard]] const Schema& get() const { return widest_; }

 private:
  std::string place_;
  Schema widest_;
};

/// Marks the float64 columns that hold only NaN, which is how pandas and numpy show a missing value
/// of any type. In `widen` such a column gives way to one that is not a number, and becomes null.
Table mark_guesses(const Table& table);
Field without_guess(const Field& field);

/// Whether the column claims to hold pickled values. Its mark is for this job's eyes only.
bool is_pickled(const Field& field);

/// Converts a table to a schema that `widen` made from its own. Missing columns become null.
Table conform(const Table& table, const Schema& schema);

/// The index of each name. Throws an Error, which names `place`, for one that is not a column.
std::vector<int> column_indices(const arrow::Schema& schema, const std::vector<std::string>& names,
                                std::string_view place);
/// The indices of all other columns.
std::vector<int> other_column_indices(const arrow::Schema& schema,
                                      const std::vector<std::string>& names,
                                      std::string_view place);

}  // namespace headrace
