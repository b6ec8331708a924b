#pragma once

#include "io/source.h"

namespace headrace {

/// Reads no footer until it is asked something.
std::unique_ptr<Source> open_parquet(std::shared_ptr<const FileSystem> storage,
                                     const ParquetInput& input, int64_t parts, int64_t block_bytes,
                                     bool skips_unreadable);

}  // namespace headrace
