#pragma once

#include <arrow/type_fwd.h>

#include <cstdint>

namespace headrace {

/// Folds a value into a running digest, in which order matters.
uint64_t mix(uint64_t digest, uint64_t value);

/// A digest of a table's row count and of a sample of its values, which takes microseconds however
/// large it is. Padding and the bytes under nulls do not count. Saved states hold such digests, so
/// it and `mix` may change only with their version.
uint64_t sample_digest(const arrow::Table& table);

}  // namespace headrace
