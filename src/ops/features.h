#pragma once

#include <cstdint>
#include <limits>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <unordered_map>
#include <vector>

#include "block/block.h"

// Tables as the row-major float32 matrices that tree libraries take. NaN is a missing value.

namespace headrace {

/// What a FeatureAssembler has seen of one column.
struct FeatureColumn {
  std::string name;
  int64_t present = 0;  ///< Values that are not missing.
  float least = std::numeric_limits<float>::infinity();
  float most = -std::numeric_limits<float>::infinity();
  /// For a dictionary column, the value that each code in the matrices stands for. Otherwise null.
  Array categories;
  bool one_dictionary = true;  ///< Every block had exactly `categories` as its dictionary.
  bool ordered = false;
};

/// Turns the blocks of one stream into matrices. For one thread at a time.
///
/// Columns are matched by name and placed in the order in which they first appear, so the matrices
/// get wider if the schema does. A category has the same code in all of them.
class FeatureAssembler {
 public:
  /// Takes the columns in `only`, or else all, but for those in `ignored`.
  FeatureAssembler(std::optional<std::vector<std::string>> only, std::vector<std::string> ignored);
  FeatureAssembler(const FeatureAssembler&) = delete;
  FeatureAssembler& operator=(const FeatureAssembler&) = delete;
  ~FeatureAssembler();

  /// Returns one float32 column, with `width()` values for each row. Throws an Error that names the
  /// columns that are not numbers, booleans or dictionaries, and is then of no further use.
  Table assemble(const arrow::Table& block);
  /// The number of columns so far.
  [[nodiscard]] int64_t width() const;
  /// Describes the columns, in their order. No block may be assembled afterwards.
  std::vector<FeatureColumn> finish();

 private:
  class Column;

  [[nodiscard]] bool wants(const std::string& name) const;
  /// For each column so far, its index in `schema`, or -1.
  std::vector<int> match(const arrow::Schema& schema);

  std::optional<std::vector<std::string>> only_;
  std::vector<std::string> ignored_;
  std::vector<Column> columns_;
  std::unordered_map<std::string, size_t> places_;
};

/// Where a column of a gathered matrix comes from.
struct FeaturePick {
  int64_t source = -1;  ///< A column that the input lacks is all missing.
  /// If not empty, the input holds codes, and code `c` becomes `recoded[c]`.
  std::vector<float> recoded;
};

/// Copies chosen columns from one matrix to another. Thread-safe.
class FeatureGatherer {
 public:
  explicit FeatureGatherer(std::vector<FeaturePick> picks);

  /// Both hold `rows` rows, and `output` has a column for each pick. Throws Error if it has not.
  void gather(std::span<const float> input, int64_t rows, std::span<float> output) const;

 private:
  /// Neighbouring picks of neighbouring columns, which one copy serves.
  struct Run {
    FeaturePick first;
    int64_t columns = 1;
  };

  int64_t width_;
  std::vector<Run> runs_;
};

}  // namespace headrace
