#pragma once

#include <cstdint>
#include <span>

#include "block/block.h"
#include "io/file_system.h"

// The columns that a file's place gives its rows. They come after the file's own. A column that
// the file has itself stays as it is, except that the path replaces one of its name.

namespace headrace {

/// What stands for null in the name of a partition's folder.
inline constexpr const char* kHiveNull = "__HIVE_DEFAULT_PARTITION__";

Schema add_labels(const Schema& schema, const FileEntry& file);
/// For rows that were read from `file`.
Table add_labels(const Table& table, const FileEntry& file);
/// For a table with one row for each of `files`, which are of one listing.
Table add_labels_by_row(const Table& table, std::span<const FileEntry> files);

/// What the labels add to each row, which a source must count in the size of its blocks.
int64_t label_bytes(const FileEntry& file);

}  // namespace headrace
