#pragma once

#include <cstdint>
#include <string>
#include <tuple>
#include <vector>

#include "io/source.h"

namespace headrace {

/// Consecutive row groups, of one file or several, and the rows wanted from them.
struct ParquetTask {
  struct File {
    FileEntry entry;
    std::string footer;             ///< Encoded, and listing only this task's row groups.
    std::vector<ByteRange> remote;  ///< Its part of `SourceTask::remote`.
    static auto fields(auto& s) { return std::tie(s.entry, s.footer, s.remote); }
  };

  std::vector<File> files;
  std::string schema;  ///< Encoded. Every block has it.
  int64_t block_bytes = 0;
  int64_t skipped_rows = 0;
  std::vector<int64_t> runs;  ///< The rows to deliver, as runs that no block may span.
  static auto fields(auto& s) {
    return std::tie(s.files, s.schema, s.block_bytes, s.skipped_rows, s.runs);
  }
};

/// Streams a task as blocks of about its `block_bytes`. It holds one block and one page a column,
/// or as much, however large the row groups are. Throws Error, naming the file.
void read_parquet_task(const FileSystem& storage, const ParquetTask& task, const Room& room,
                       const Emit& emit);

}  // namespace headrace
