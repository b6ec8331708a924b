#include "write/log_files.h"

#include <arrow/buffer.h>
#include <arrow/io/interfaces.h>
#include <fcntl.h>
#include <sys/file.h>

#include <algorithm>
#include <charconv>

#include "block/block.h"
#include "headrace/error.h"
#include "write/file_steps.h"

namespace headrace {
namespace {

constexpr int kReadsOfAChangingLog = 5;

std::string log_folder(const std::string& folder) {
  return path_in(folder, std::string(kResumeFolder) + "/log");
}

/// A log is named `<number>-<run id>`.
std::vector<std::pair<LogFile, FileEntry>> list_logs(const FileSystem& files,
                                                     const std::string& folder) {
  std::vector<std::pair<LogFile, FileEntry>> logs;
  for (FileEntry& entry : files.list(log_folder(folder), /*with_hidden=*/true)) {
    LogFile log{entry.path.substr(entry.path.rfind('/') + 1)};
    const char* name = log.name.c_str();
    const auto [end, error] = std::from_chars(name, name + log.name.size(), log.number);
    if (error == std::errc() && *end == '-') logs.emplace_back(std::move(log), std::move(entry));
  }
  return logs;
}

}  // namespace

std::vector<LogFile> read_logs(const FileSystem& files, const std::string& folder) {
  for (int attempt = 1;; ++attempt) {
    try {
      std::vector<LogFile> logs;
      for (auto& [log, entry] : list_logs(files, folder)) {
        if (entry.size > 0) {
          log.text = unwrap(files.open(entry)->ReadAt(0, entry.size, /*allow_short_read=*/true),
                            "cannot read " + files.name_of(entry.path))
                         ->ToString();
        }
        logs.push_back(std::move(log));
      }
      std::ranges::sort(logs, std::greater{}, &LogFile::number);
      return logs;
    } catch (const Error& error) {
      if (error.kind() != ErrorKind::kNotFound || attempt == kReadsOfAChangingLog) throw;
    }
  }
}

LogFiles::LogFiles(const FileSystem& files, std::string folder, std::string run_id)
    : files_(files), folder_(std::move(folder)), run_id_(std::move(run_id)) {
  const std::string path = log_folder(folder_);
  files_.make_folder(path);
  if (files_.is_remote()) return;
  lock_ = Fd::of_path(path, O_RDONLY | O_DIRECTORY, "open");
  if (::flock(lock_.get(), LOCK_EX | LOCK_NB) != 0 && errno == EWOULDBLOCK) refuse_to_share();
}

void LogFiles::refuse_to_share() const {
  throw Error(ErrorKind::kIo, "another write with resume=True is at work in " +
                                  files_.name_of(folder_) + ", so this one has stopped");
}

std::string LogFiles::write(int64_t number, const std::string& text) const {
  std::string path = log_folder(folder_) + "/" + std::to_string(number) + "-" + run_id_;
  write_small_file(files_, path, text);
  return path;
}

void LogFiles::claim(int64_t number, const std::string& text,
                     const std::vector<std::string>& seen) {
  current_ = write(number, text);
  for (const std::string& name : seen) files_.remove({.path = log_folder(folder_) + "/" + name});
  // The claim stays even then: the other writer may be giving way too, and it is the only log left.
  for (const auto& [log, entry] : list_logs(files_, folder_)) {
    if (!log.name.ends_with("-" + run_id_)) refuse_to_share();
  }
}

void LogFiles::advance(int64_t number, const std::string& text) {
  throw_if_ousted();
  std::string path = write(number, text);
  // A claim made after this sees the new log, and gives way.
  if (!files_.find(current_)) {
    files_.remove({.path = path});
    refuse_to_share();
  }
  {
    const std::scoped_lock lock(mutex_);
    current_.swap(path);
  }
  files_.remove({.path = path});
}

void LogFiles::throw_if_ousted() const {
  const std::scoped_lock lock(mutex_);
  if (files_.find(current_)) return;
  if (!list_logs(files_, folder_).empty()) refuse_to_share();
  throw Error(ErrorKind::kNotFound,
              "the log " + files_.name_of(current_) + " was removed during the write");
}

}  // namespace headrace
