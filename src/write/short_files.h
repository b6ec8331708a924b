#pragma once

#include <cstdint>
#include <deque>
#include <functional>
#include <map>
#include <memory>
#include <string>
#include <vector>

#include "block/spill_file.h"
#include "write/pending_rows.h"

namespace headrace {

/// Rows of one folder that a commit keeps in a hidden file, since their own has not ended.
struct SavedRows {
  std::string folder;
  std::string staged;                    ///< That file's name.
  std::shared_ptr<PendingRows> unsaved;  ///< Null if an earlier commit wrote it.
};

/// A second copy of the rows in files that are too short to end, so that a commit can save them.
/// Each row is saved once.
class ShortFiles {
 public:
  /// Rows beyond `held_bytes` wait on disk.
  ShortFiles(int64_t held_bytes, std::string spill_folder)
      : most_held_(held_bytes), spill_(std::move(spill_folder)) {}

  /// `cost` is the memory that holding them takes. A file may end after rows that end a part.
  void add(const std::string& folder, const Table& rows, int64_t bytes, int64_t cost,
           bool ends_part);
  /// Forgets the folder's first rows, or all if it has fewer, since their file has ended.
  void drop(const std::string& folder, int64_t rows);
  /// Returns all the rows, each folder's in order. `new_name` names a hidden file.
  std::vector<SavedRows> save(const std::function<std::string()>& new_name);

 private:
  /// No file ends inside one.
  struct Run {
    int64_t rows = 0;
    int64_t held = 0;
    bool is_closed = false;
    std::string staged;
    std::shared_ptr<PendingRows> unsaved = std::make_shared<PendingRows>();
  };

  int64_t most_held_;
  int64_t held_ = 0;
  SpillFile spill_;
  std::map<std::string, std::deque<Run>> runs_;
};

}  // namespace headrace
