#pragma once

#include <arrow/type_fwd.h>

#include <cstdint>
#include <string>
#include <string_view>

#include "headrace/error.h"

// What a batch and a row both ask of a column.

namespace headrace::data::detail {

/// The number that values of a type are stored as, or else the type itself.
arrow::Type::type stored_as(const arrow::DataType& type);

/// Throws SchemaError unless the array is of strings or bytes.
std::string_view text_at(const arrow::Array& array, int64_t row, std::string_view name);

SchemaError wrong_type(std::string_view name, const arrow::DataType& type,
                       const std::string& asked);
SchemaError has_nulls(std::string_view name, const std::string& remedy);

}  // namespace headrace::data::detail
