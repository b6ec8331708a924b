#pragma once

#include <optional>
#include <string>

#include "block/block.h"
#include "io/file_format.h"
#include "io/file_system.h"
#include "write/receipt.h"
#include "write/write_options.h"

namespace headrace {

/// A delegate's part of a write: makes hidden files of some rows, of which there must be at least
/// one. `attempt` is unique to this call. Of `options.destination` only the folder counts, and
/// `options.name_file` is not used.
///
/// Returns nothing, and leaves no file, if this process does not see the write's invitation: the
/// write is over, or its storage is not shared.
std::optional<Receipt> write_bundle(const Table& rows, const FileSystem& files,
                                    const FileFormat& format, WriteOptions options,
                                    const std::string& prefix, const std::string& attempt);

}  // namespace headrace
