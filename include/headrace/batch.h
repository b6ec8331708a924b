#pragma once

#include <arrow/record_batch.h>
#include <arrow/type_traits.h>

#include <algorithm>
#include <concepts>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <ranges>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "headrace/export.h"

struct DLManagedTensor;

namespace headrace::data {

namespace detail {
struct Access;
}

/// An integer of a fixed width, a float or a double.
template <class T>
concept Number = std::is_arithmetic_v<T> && !std::same_as<T, bool> &&
                 requires { arrow::CTypeTraits<T>::type_singleton(); };

/// Rows in columns: an Arrow record batch, with typed views. It may be kept for as long as you
/// like.
///
/// A Batch is a value. Copies share their memory until one is edited, and then only that one
/// changes. So do not write through a span after copying its batch: ask for it again.
///
/// A view is valid as long as the Batch that gave it, or the one that it was moved to. It also
/// outlasts the next replacement or edit of its column, and then still has the old values.
///
/// Each accessor throws UnknownColumnError for a wrong name, and SchemaError for a wrong type.
class HEADRACE_API Batch {
 public:
  /// So many rows, with no columns yet.
  explicit Batch(int64_t rows = 0);
  /// Its memory is never written to.
  Batch(std::shared_ptr<arrow::RecordBatch> rows);  // NOLINT(*-explicit-*)

  [[nodiscard]] int64_t num_rows() const { return rows_->num_rows(); }
  [[nodiscard]] const std::shared_ptr<arrow::Schema>& schema() const { return rows_->schema(); }
  /// These two are for any type, and for nulls. They are no copies, and no later edit changes them.
  [[nodiscard]] std::shared_ptr<arrow::RecordBatch> record_batch() const;
  [[nodiscard]] std::shared_ptr<arrow::Array> column(std::string_view name) const;

  /// A column of numbers or of tensors, row after row. It must have no nulls. Dates and times are
  /// the integers that they are stored as, and half floats are uint16_t.
  template <Number T>
  [[nodiscard]] std::span<const T> values(std::string_view name) const& {
    const auto bytes = bytes_of(name, *type_of<T>());
    return {reinterpret_cast<const T*>(bytes.data()), bytes.size() / sizeof(T)};
  }
  /// The same, to edit. The column is first copied if anything else may read it. From then on
  /// `values` shows the edits.
  template <Number T>
  [[nodiscard]] std::span<T> mutable_values(std::string_view name) & {
    return as<T>(mutable_bytes_of(name, *type_of<T>()));
  }
  /// The rows, and then the extents of each row's tensor.
  [[nodiscard]] std::vector<int64_t> shape(std::string_view name) const;
  /// These two are of one row, for a column whose tensors differ in shape.
  template <Number T>
  [[nodiscard]] std::span<const T> values(std::string_view name, int64_t row) const& {
    const auto bytes = bytes_of(name, *type_of<T>(), row);
    return {reinterpret_cast<const T*>(bytes.data()), bytes.size() / sizeof(T)};
  }
  [[nodiscard]] std::vector<int64_t> shape(std::string_view name, int64_t row) const;
  /// A column of strings or of bytes. It must have no nulls.
  [[nodiscard]] std::vector<std::string_view> strings(std::string_view name) const&;

  template <Number T>
  void values(std::string_view name,
              int64_t row = 0) const&& = delete;  ///< The view would outlive the batch.
  void strings(std::string_view name) const&& = delete;

  /// Adds a column, or replaces the one of that name, and returns its memory for you to fill. With
  /// a `row_shape`, each row is a tensor.
  template <Number T>
  [[nodiscard]] std::span<T> add_column(const std::string& name,
                                        const std::vector<int64_t>& row_shape = {}) & {
    return as<T>(allocate(name, type_of<T>(), row_shape));
  }
  /// Likewise with a copy of `values`. Throws InvalidError unless they are as many as it needs.
  template <std::ranges::sized_range Values>
    requires Number<std::ranges::range_value_t<Values>>
  void set_column(const std::string& name, const Values& values,
                  const std::vector<int64_t>& row_shape = {}) {
    require_size(name, std::ranges::ssize(values), row_shape);
    std::ranges::copy(values,
                      add_column<std::ranges::range_value_t<Values>>(name, row_shape).begin());
  }
  /// Likewise with an array of any type, which is not copied.
  void set_column(const std::string& name, std::shared_ptr<arrow::Array> array);

  /// These two throw InvalidError for a row that it does not have. A slice is no copy.
  [[nodiscard]] Batch slice(int64_t first, int64_t rows) const;
  [[nodiscard]] Batch take(std::span<const int64_t> rows) const;

  /// What `mutable_values` gives, as a DLPack tensor of its `shape` that keeps the memory alive.
  /// Whoever takes it must call its deleter, as `at::fromDLPack` does.
  [[nodiscard]] DLManagedTensor* to_dlpack(std::string_view name);

 private:
  friend detail::Access;
  struct Claim;

  template <Number T>
  static std::shared_ptr<arrow::DataType> type_of() {
    return arrow::CTypeTraits<T>::type_singleton();
  }
  template <Number T>
  static std::span<T> as(std::span<std::byte> bytes) {
    return {reinterpret_cast<T*>(bytes.data()), bytes.size() / sizeof(T)};
  }

  Batch(std::shared_ptr<arrow::RecordBatch> rows, bool is_editable);
  [[nodiscard]] std::span<const std::byte> bytes_of(std::string_view name,
                                                    const arrow::DataType& element) const;
  [[nodiscard]] std::span<const std::byte> bytes_of(std::string_view name,
                                                    const arrow::DataType& element,
                                                    int64_t row) const;
  std::span<std::byte> mutable_bytes_of(std::string_view name, const arrow::DataType& element);
  std::span<std::byte> allocate(const std::string& name,
                                const std::shared_ptr<arrow::DataType>& element,
                                const std::vector<int64_t>& row_shape);
  void require_size(const std::string& name, int64_t size,
                    const std::vector<int64_t>& row_shape) const;
  void put(std::shared_ptr<arrow::Field> field, std::shared_ptr<arrow::Array> array,
           bool is_editable);

  std::shared_ptr<arrow::RecordBatch> rows_;
  std::vector<std::shared_ptr<Claim>> claims_;  // one for each column
};

}  // namespace headrace::data
