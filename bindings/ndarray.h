#pragma once

#include <nanobind/nanobind.h>

#include <cstdint>
#include <optional>
#include <vector>

#include "block/tensor.h"

// Columns as ndarrays, and back. Dense ones cross without a copy.

namespace headrace::bindings {

/// Makes views of any rows of one column, each at the cost of the array object alone.
class ColumnViewer {
 public:
  /// Returns nothing for a column that an ndarray cannot view as it is.
  static std::optional<ColumnViewer> of(const arrow::Field& field,
                                        const arrow::ChunkedArray& column);

  nanobind::object view(int64_t first, int64_t rows, bool writable);

 private:
  ColumnViewer() = default;

  nanobind::object dtype_;
  nanobind::object owner_;
  const uint8_t* data_ = nullptr;
  int64_t row_bytes_ = 0;
  std::vector<intptr_t> shape_;
};

/// Whether `strings_as_ndarray` takes the column.
bool holds_strings(const std::shared_ptr<arrow::Field>& field);
/// Copies text or bytes into an array of Python objects, with None for a null.
nanobind::object strings_as_ndarray(const arrow::Field& field, const arrow::ChunkedArray& column,
                                    int64_t first, int64_t rows);

/// Takes a C-contiguous array of integers or floats, and raises TypeError for anything else.
Array view_as_column(nanobind::handle ndarray);

}  // namespace headrace::bindings
