#pragma once

#include "io/file_format.h"
#include "io/file_system.h"
#include "write/intake.h"
#include "write/write_options.h"

namespace headrace {

/// Writes the input as files that all have the widest schema if the format needs that. It can be
/// interrupted. If it throws, the folder is as it was.
void write_dataset(const WriteInput& input, const FileSystem& files, const FileFormat& format,
                   const WriteOptions& options);

}  // namespace headrace
