#pragma once

#include <arrow/result.h>

#include "block/block.h"

namespace headrace {

/// Arrow's cast, which refuses to lose a value, made safe for types with nulls inside them.
arrow::Result<Array> checked_cast(const arrow::Array& array, const DataType& type);

}  // namespace headrace
