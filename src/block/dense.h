#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <span>

#include "block/block.h"

// A column is dense when its rows are one plain run of bytes: values of a fixed width, or fixed
// lists or tensors of them, with no null. It can be copied by memcpy and viewed as an ndarray.

namespace headrace {

struct DenseBytes {
  std::span<const uint8_t> bytes;
  std::shared_ptr<arrow::Buffer> owner;
};

/// The bytes in a row, for a type whose columns can be dense.
std::optional<int64_t> dense_width(const arrow::DataType& type);
/// Nothing if the column is not dense.
std::optional<DenseBytes> dense_bytes(const arrow::ArrayData& column);
/// The reverse of `dense_bytes`.
Array dense_array(const DataType& type, std::shared_ptr<arrow::Buffer> bytes, int64_t rows);

}  // namespace headrace
