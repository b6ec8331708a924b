#pragma once

#include <string>
#include <string_view>

#include "os/fd.h"

namespace headrace {

/// Starts the name of the hidden folder, inside a data set's, where one write keeps its files.
inline constexpr std::string_view kStagingPrefix = "_headrace-";

/// Marks a local staging folder as one that `remove_abandoned_staging` may take once this process
/// has died. If the file system has no locks, the folder is never taken.
class StagingLock {
 public:
  explicit StagingLock(const std::string& staging);

  /// For a folder that is about to hold the only copy of old data.
  void keep_after_death();

 private:
  Fd file_;
};

/// Removes what writers that were killed on this machine left in a local folder, if it can.
void remove_abandoned_staging(const std::string& folder);

}  // namespace headrace
