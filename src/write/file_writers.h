#pragma once

#include <atomic>
#include <condition_variable>
#include <cstdint>
#include <exception>
#include <functional>
#include <map>
#include <memory>
#include <mutex>
#include <string>
#include <vector>

#include "io/file_format.h"
#include "io/file_system.h"
#include "os/threads.h"
#include "write/notices.h"

namespace headrace {

/// Encodes parts on many threads, and writes each file's in order. For one calling thread.
///
/// Destruction stops the threads. A file that has not ended is aborted when its last holder goes.
class FileWriters {
 public:
  class File;

  /// The parts on their way take at most `most_bytes`, or are only one.
  FileWriters(const FileSystem& files, const FileFormat& format, int threads, int64_t most_bytes,
              Notices notices);
  ~FileWriters();

  /// `name` is the file's for messages, and `schema` a stored schema of the format. `on_closed`
  /// is called on another thread, and may throw.
  std::shared_ptr<File> begin(std::string path, std::string name, Schema schema,
                              std::function<void()> on_closed);
  /// Waits for room. With no tables it only ends the file. The tables are conformed to its schema.
  void append(const std::shared_ptr<File>& file, std::vector<Table> tables, int64_t bytes,
              bool ends_file);
  /// For a file that is complete already: only calls `on_closed`, as for any other.
  void adopt(std::string name, std::function<void()> on_closed);
  /// Returns when all that was appended has been written.
  void wait();
  /// Throws the first failure of any thread, as the two above do.
  void throw_if_failed();

 private:
  struct Job {
    std::shared_ptr<File> file;
    int64_t bytes = 0;
    bool ends_file = false;
    bool is_encoded = false;
    Bytes encoded;
  };

  void wait_until(std::unique_lock<std::mutex>& lock, const std::function<bool()>& is_done);
  void encode(uint64_t id, const File& file, std::vector<Table> tables);
  void mark_encoded(uint64_t id, Bytes encoded);
  void write_ready_parts(File& file);
  void run(const std::function<void()>& work);

  const FileSystem& files_;
  const FileFormat& format_;
  int threads_;
  int64_t most_bytes_;
  Notices notices_;
  int64_t largest_part_ = 0;
  std::atomic<bool> stop_{false};
  std::mutex mutex_;  // guards the members up to the pools, and each File's queue
  std::condition_variable changed_;
  std::map<uint64_t, Job> jobs_;
  uint64_t next_job_ = 0;
  int64_t bytes_ = 0;
  std::exception_ptr failure_;
  ThreadPool output_;
  ThreadPool encoders_;  // these give work to the output, so they must end first
};

}  // namespace headrace
