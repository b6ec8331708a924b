#pragma once

#include <arrow/io/type_fwd.h>

#include <cstddef>
#include <functional>
#include <string>

#include "io/file_system.h"

// What the ways of committing a write all do to a file system.

namespace headrace {

std::string path_in(const std::string& folder, const std::string& name);

/// Makes a file of what `fill` writes, and aborts it if that throws. `context` is for `check`.
void write_file(
    const FileSystem& files, const std::string& path,
    const std::function<void(arrow::io::OutputStream& out, const std::string& context)>& fill);
void write_small_file(const FileSystem& files, const std::string& path, const std::string& text);

/// Moves a file to `name` in `folder`, and makes the folders between the two.
void move_into(const FileSystem& files, const std::string& from, const std::string& folder,
               const std::string& name);

/// Returns whether the folder exists. Throws Error if it is a file, or is missing and may not be
/// made.
bool check_folder(const FileSystem& files, const std::string& folder, bool may_make);

/// Runs `step` for each index, several at once if the files are remote, until one throws.
void for_each_file(const FileSystem& files, size_t count, const std::function<void(size_t)>& step);
/// Goes on after a failure. Returns whether all succeeded.
bool try_each_file(const FileSystem& files, size_t count, const std::function<void(size_t)>& step);

/// For tidying up, where a failure must not hide the one that is being reported.
void try_quietly(const std::function<void()>& step);

}  // namespace headrace
