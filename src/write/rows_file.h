#pragma once

#include <cstdint>
#include <functional>
#include <string>

#include "io/file_system.h"
#include "write/pending_rows.h"

// The hidden file in which a commit keeps SavedRows. It is part of the commit log's stored format.

namespace headrace {

/// Empties `rows` into a new file, and returns its size. Each table is its length, in 8 bytes with
/// the lowest first, and an Arrow IPC stream.
int64_t save_rows(PendingRows& rows, const FileSystem& files, const std::string& path);
/// Gives those tables back. Throws an Error that names the file if it is damaged.
void load_rows(const FileSystem& files, const FileEntry& file,
               const std::function<void(const Table&)>& emit);

}  // namespace headrace
