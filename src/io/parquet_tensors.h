#pragma once

#include <arrow/type_fwd.h>

#include "block/block.h"

// Tensors that a Parquet file holds in another form than ours: Ray's, or raw bytes.

namespace headrace {

/// Renames Ray's extension types in a footer's metadata, before Arrow reads it. Arrow would hand
/// them to any code that has registered their names, which may unpickle.
void disarm_ray_types(arrow::KeyValueMetadata& metadata);

/// The field as we hold it. Throws Error for a tensor whose shape cannot be read.
Field from_ray(const Field& field, bool has_nulls);
/// Converts the columns to the fields that `from_ray` gives if there are no nulls.
Table from_ray(const Table& table);

/// Views as tensors the columns of bytes that `tensors` has a type for. Throws Error for a value of
/// another size.
Table with_raw_tensors(Table table, const arrow::Schema& tensors);

}  // namespace headrace
