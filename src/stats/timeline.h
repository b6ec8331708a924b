#pragma once

#include <chrono>
#include <cstdint>
#include <map>
#include <set>
#include <string>
#include <string_view>
#include <utility>

#include "os/fd.h"
#include "stats/json_object.h"

namespace headrace {

/// Appends what an engine does to a file, as events of Chrome's trace format, which Perfetto reads.
/// Each is a line that ends with a comma, so several engines may share the file.
///
/// It belongs to one thread. A file that cannot be written ends the timeline, and never the job.
class Timeline {
 public:
  using Clock = std::chrono::steady_clock;

  /// A row of the timeline, on which spans must nest. Its number is used again after it.
  class Track {
   public:
    Track(Timeline& timeline, std::string_view kind);
    Track(const Track&) = delete;
    Track& operator=(const Track&) = delete;
    ~Track() { free_.insert(id_); }

    void add(std::string_view category, std::string_view name, Clock::time_point start,
             Clock::time_point end, const JsonObject& details = {}) const;

   private:
    Timeline& timeline_;
    std::set<int64_t>& free_;
    int64_t id_;
  };

  /// `job` is the same for all the engines of a cluster. It is not written.
  Timeline(Fd file, const std::string& job);
  Timeline(const Timeline&) = delete;
  Timeline& operator=(const Timeline&) = delete;
  ~Timeline() { flush(); }

  [[nodiscard]] const std::string& job_mark() const { return job_mark_; }
  void add_rows(int64_t rows) { rows_ += rows; }
  /// Call whenever something may have changed. Returns whether that has yet to be written.
  bool sample(int64_t memory, int64_t budget);

 private:
  [[nodiscard]] int64_t microseconds(Clock::time_point time) const;
  void add(JsonObject event);
  void add_counter(std::string_view name, Clock::time_point time, const JsonObject& values);
  void flush();

  Fd file_;
  std::string job_mark_;
  int64_t process_;
  std::string buffer_;
  const Clock::time_point created_ = Clock::now();
  const std::chrono::system_clock::time_point created_on_ = std::chrono::system_clock::now();
  std::map<std::string, std::pair<int64_t, std::set<int64_t>>, std::less<>> kinds_;  // made, free
  int64_t tracks_ = 0;
  Clock::time_point sampled_ = created_;
  int64_t rows_ = 0;  // these two are since the last sample
  int64_t peak_ = 0;
  std::pair<int64_t, int64_t> written_{-1, 0};  // that sample's memory and rows
  bool is_still_ = false;
};

}  // namespace headrace
