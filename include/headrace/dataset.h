#pragma once

#include <arrow/compute/expression.h>

#include <cstdint>
#include <functional>
#include <map>
#include <memory>
#include <string>
#include <vector>

#include "headrace/function.h"
#include "headrace/iterator.h"
#include "headrace/options.h"
#include "headrace/row.h"

namespace headrace::data {

namespace detail {
struct Plan;
class Record;
}  // namespace detail

/// Rows that are read and transformed anew, in the same order, each time that they are used. Make
/// one with a function of headrace/read.h. It never changes, is cheap to copy, and is thread-safe.
///
/// Your functions run on the engine's threads. Their exceptions reach the consumer as they were
/// thrown. No call outlasts its loop, or for a split its iterators, so they may capture references.
class HEADRACE_API Dataset {
 public:
  // ---- Transforms. They only add to a plan, and throw InvalidError for a wrong argument.

  [[nodiscard]] Dataset map_batches(BatchFunction function, const MapOptions& options = {}) const;
  /// Keeps the rows for which a predicate holds. Several threads call it at once.
  [[nodiscard]] Dataset filter(std::function<bool(const Row&)> predicate,
                               const MapOptions& options = {}) const;
  /// The same with an expression, which is faster, and lets a read pass over files and row groups.
  [[nodiscard]] Dataset filter(const arrow::compute::Expression& condition) const;
  [[nodiscard]] Dataset with_column(const std::string& name,
                                    const arrow::compute::Expression& value) const;
  [[nodiscard]] Dataset select_columns(const std::vector<std::string>& names) const;
  [[nodiscard]] Dataset drop_columns(const std::vector<std::string>& names) const;
  [[nodiscard]] Dataset rename_columns(const std::map<std::string, std::string>& names) const;
  [[nodiscard]] Dataset limit(int64_t rows) const;
  /// Applies to this dataset and those that are made from it, so call it on the source. Rows that
  /// are already held, as after `materialize` or `from_arrow`, keep their blocks.
  [[nodiscard]] Dataset with_context(const DataContext& context) const;

  // ---- Rearrangements. What outgrows the budget goes to disk.

  /// Shuffles for training, as the rows stream: tasks in a random order, then a window at a time.
  [[nodiscard]] Dataset shuffle(const ShuffleOptions& options = {}) const;
  /// Shuffles all the rows.
  [[nodiscard]] Dataset random_shuffle(const RandomOptions& options = {}) const;
  [[nodiscard]] Dataset randomize_block_order(const RandomOptions& options = {}) const;
  [[nodiscard]] Dataset random_sample(double fraction, const RandomOptions& options = {}) const;
  /// Equal rows keep their order. NaN and then nulls come last, in either direction.
  [[nodiscard]] Dataset sort(const Names& keys, const SortOptions& options = {}) const;
  /// Cuts the rows anew, into so many equal blocks.
  [[nodiscard]] Dataset repartition(int64_t num_blocks) const;
  /// Python's `union`: these rows, and then the other's.
  [[nodiscard]] Dataset union_with(const Dataset& other) const;
  /// Puts the columns of datasets of equally many rows side by side.
  [[nodiscard]] Dataset zip(const Dataset& other) const;

  // ---- Consuming

  [[nodiscard]] Batches iter_batches(const BatchOptions& options = {}) const;
  [[nodiscard]] DataIterator iterator() const;
  /// Returns `n` iterators that share each epoch's rows, each for a thread of yours.
  [[nodiscard]] std::vector<DataIterator> streaming_split(int n,
                                                          const SplitOptions& options = {}) const;
  /// Runs the plan once, and keeps its rows: in up to half the budget, and the rest on disk.
  [[nodiscard]] Dataset materialize() const;
  /// The first rows, or all if they are fewer.
  [[nodiscard]] Batch take_batch(int64_t batch_size = 20) const;
  /// These two use metadata if they can, and otherwise run the plan.
  [[nodiscard]] int64_t count() const;
  /// That of the first rows. Null if there are none, and nothing tells their columns.
  [[nodiscard]] std::shared_ptr<arrow::Schema> schema() const;

  /// Each writes a folder, which may be on S3. A file appears whole, or not at all.
  void write_parquet(const std::string& path, const WriteOptions& options = {}) const;
  void write_csv(const std::string& path, const WriteOptions& options = {}) const;
  void write_json(const std::string& path, const WriteOptions& options = {}) const;
  void write_numpy(const std::string& path, const std::string& column,
                   const WriteOptions& options = {}) const;

  /// Of the last pass over it, or over its streaming split, that a consumer has left.
  [[nodiscard]] Stats stats() const;

 private:
  friend detail::Access;
  explicit Dataset(detail::Plan plan);

  std::shared_ptr<const detail::Plan> plan_;
  std::shared_ptr<detail::Record> record_;
};

}  // namespace headrace::data
