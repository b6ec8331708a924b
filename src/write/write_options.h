#pragma once

#include <cstdint>
#include <functional>
#include <string>

#include "block/block.h"
#include "write/commit.h"
#include "write/file_cutter.h"
#include "write/notices.h"

namespace headrace {

/// A write's `memory_bytes` is this part of the budget. The rest is for the pipeline, the rows
/// being gathered, and the encoders' output.
inline constexpr int64_t kWritesPerBudget = 4;

struct WriteOptions {
  Destination destination;
  CutOptions cut;
  /// Given a partition's folder, or "", and how many files were begun before, returns a name that
  /// is new to that folder. Called on the caller's thread.
  std::function<std::string(const std::string& folder, int64_t index)> name_file;
  /// If not null, the rows are cast to it.
  Schema schema;
  int threads = 1;
  /// For the rows that are being encoded or written. It does not affect the files.
  int64_t memory_bytes = 128 << 20;
  std::string spill_folder = "/tmp";
  Notices notices;
};

}  // namespace headrace
