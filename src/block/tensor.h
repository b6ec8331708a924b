#pragma once

#include <arrow/type_fwd.h>

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "block/block.h"

// A column of tensors that share a shape is an `arrow.fixed_shape_tensor`. A ragged or nullable one
// is a struct of each row's flat data and shape, marked in its field's metadata.

namespace headrace {

/// The shape of one row, if `type` is a fixed tensor whose elements lie in row-major order.
std::optional<std::vector<int64_t>> tensor_shape(const arrow::DataType& type);
/// Whether `type` is a fixed tensor whose dimensions have names, which an ndarray cannot keep.
bool has_named_dimensions(const arrow::DataType& type);
/// The type of a tensor's elements, or null if `field` is no tensor.
DataType tensor_element(const arrow::Field& field);
bool is_ragged(const arrow::Field& field);

DataType fixed_tensor_type(const DataType& element, const std::vector<int64_t>& shape);
/// Views `values`, which holds `rows` tensors one after another.
Array fixed_tensor_array(const DataType& type, const Array& values, int64_t rows);

Field ragged_field(const std::string& name, const DataType& element);
/// Views fixed tensors as ragged ones.
Array to_ragged(const arrow::Array& fixed);

}  // namespace headrace
