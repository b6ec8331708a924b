#pragma once

#include <cstdint>
#include <string>
#include <tuple>
#include <vector>

namespace headrace {

/// Says which hidden files another process has made of a bundle: some consecutive rows of a write.
struct Receipt {
  struct File {
    std::string folder;  ///< Empty, or its partition's, ending in "/".
    std::string path;
    static auto fields(auto& s) { return std::tie(s.folder, s.path); }
  };

  int64_t rows = 0;
  std::string rows_schema;   ///< In Arrow's IPC format, as the next is.
  std::string files_schema;  ///< Without the partition columns.
  std::vector<File> files;   ///< Each folder's are in the order of their rows.
  static auto fields(auto& s) { return std::tie(s.rows, s.rows_schema, s.files_schema, s.files); }
};

/// A file that exists while a write takes receipts for files whose paths start with `prefix`.
///
/// The write removes it before it cleans up, and each delegate looks for it after its last file.
/// So one of the two always removes the files that come too late.
inline std::string invitation_at(const std::string& prefix) { return prefix + "open"; }

}  // namespace headrace
