#pragma once

#include <string>
#include <vector>

#include "io/listing.h"

namespace headrace::data::detail {

/// Paths on one file system.
struct Location {
  FileSystemSpec files;
  std::vector<std::string> paths;
};

/// It does no I/O. Throws Error.
Location locate(const std::vector<std::string>& paths);

/// Gives each file a label for each folder above it that is named `key=value`. A key that only some
/// files have is null in the others.
void add_hive_labels(Listing& listing);

}  // namespace headrace::data::detail
