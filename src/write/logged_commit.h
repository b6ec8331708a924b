#pragma once

#include <chrono>
#include <cstdint>
#include <future>
#include <map>
#include <mutex>
#include <string>
#include <vector>

#include "os/threads.h"
#include "write/commit.h"
#include "write/log_files.h"
#include "write/placement.h"
#include "write/progress.h"
#include "write/short_files.h"

namespace headrace {

/// Places the files of a write that can be resumed.
///
/// Invariant: a file is hidden until a log names it. An append then moves it into place, and the
/// other modes wait for `publish`. So a later run only ever removes hidden files, and finishes
/// moves.
class LoggedCommit final : public Placement {
 public:
  /// Claims the folder, checks the files of earlier runs, and removes those that no log names.
  LoggedCommit(const FileSystem& files, Destination destination, const Resumption& resumption,
               Notices notices);

  std::string stage(const std::string& name) override;
  std::string share() override;
  void adopt(const std::string& name, const std::string& path) override;
  void closed(const std::string& name, const std::string& path) override;
  /// Only for a file of a commit that is over.
  [[nodiscard]] std::string location(const std::string& name) const override;
  void discard(const std::string& /*location*/) override {}  // the next commit does
  [[nodiscard]] std::string name_of(const std::string& name) const override;

  std::string new_staged_name();
  [[nodiscard]] std::string staged_path(const std::string& staged) const;

  /// Starts a commit on another thread, which first waits until the files are closed. It fills in
  /// the number, `saved_rows`, and each file's `staged` and `size`. The last one must be over.
  void start(WriteProgress progress, std::vector<SavedRows> rows);
  /// Both throw the failure of the last commit, and warn of one that takes long.
  bool is_busy();
  void wait();
  /// For after a commit of kPublishing.
  void publish();
  /// Throws Error if another writer has claimed the folder, which explains any other failure.
  void throw_if_ousted() const { logs_.throw_if_ousted(); }

 private:
  using Closing = std::vector<std::pair<size_t, std::future<int64_t>>>;

  void recover();
  void commit(WriteProgress progress, Closing closing, const std::vector<SavedRows>& rows);
  /// Returns the hidden files that only the log before it named.
  std::vector<std::string> log(WriteProgress progress);
  void place(const LoggedFile& file) const;
  void place_all_or_none();
  void remove_staged(const std::vector<std::string>& names) const;

  const FileSystem& files_;
  Destination destination_;
  const Resumption& resumption_;
  Notices notices_;
  bool appends_;
  int64_t next_staged_ = 0;
  std::map<std::string, std::string> staged_;             // by name
  std::map<std::string, std::future<int64_t>> in_hand_;   // sizes, by name, until a commit has them
  std::mutex mutex_;                                      // guards closing_
  std::map<std::string, std::promise<int64_t>> closing_;  // by path
  LogFiles logs_;
  // While a commit runs, these two are its own.
  WriteProgress logged_;
  std::vector<LoggedFile> unplaced_;
  std::future<void> running_;
  std::chrono::steady_clock::time_point started_;
  bool has_warned_ = false;
  ThreadPool committer_{"headrace-commit", 1};
};

/// Returns the files of a log that are still hidden. Throws an Error that names one which is not
/// where it should be, or has another size.
std::vector<LoggedFile> check_logged_files(const FileSystem& files, const Destination& destination,
                                           const WriteProgress& progress);

}  // namespace headrace
