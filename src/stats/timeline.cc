#include "stats/timeline.h"

#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <cstdio>
#include <random>

namespace headrace {
namespace {

constexpr std::chrono::milliseconds kFinestSample{20};
/// Samples grow further apart, so that a job of days still has only some thousands.
constexpr int kSamplesPerAge = 1000;
constexpr size_t kLargestBuffer = 64 << 10;

}  // namespace

Timeline::Track::Track(Timeline& timeline, std::string_view kind)
    : timeline_(timeline), free_(timeline.kinds_[std::string(kind)].second) {
  if (!free_.empty()) {
    id_ = free_.extract(free_.begin()).value();
    return;
  }
  id_ = timeline.process_ + ++timeline.tracks_;
  const int64_t number = ++timeline.kinds_.find(kind)->second.first;
  timeline.add(
      JsonObject()
          .put("ph", "M")
          .put("name", "thread_name")
          .put("tid", id_)
          .put("args", JsonObject().put("name", std::string(kind) + " " + std::to_string(number))));
}

void Timeline::Track::add(std::string_view category, std::string_view name, Clock::time_point start,
                          Clock::time_point end, const JsonObject& details) const {
  const int64_t from = timeline_.microseconds(start);
  timeline_.add(JsonObject()
                    .put("ph", "X")
                    .put("cat", category)
                    .put("name", name)
                    .put("tid", id_)
                    .put("ts", from)
                    .put("dur", timeline_.microseconds(end) - from)
                    .put("args", details));
}

// Process ids would repeat among a cluster's containers, and among the jobs of one program.
Timeline::Timeline(Fd file, const std::string& job)
    : file_(std::move(file)),
      job_mark_(std::to_string(std::hash<std::string>{}(job))),
      process_(static_cast<int64_t>((std::random_device{}() % 200'000) + 1) * 10'000) {
  add(JsonObject()
          .put("ph", "M")
          .put("name", "process_name")
          .put("args", JsonObject().put("name", "Headrace's engine")));
}

/// On the clock that machines share.
int64_t Timeline::microseconds(Clock::time_point time) const {
  const auto since = created_on_.time_since_epoch() + (time - created_);
  return std::chrono::duration_cast<std::chrono::microseconds>(since).count();
}

void Timeline::add(JsonObject event) {
  (buffer_ += event.put("pid", process_).text()) += ",\n";
  if (buffer_.size() >= kLargestBuffer) flush();
}

void Timeline::add_counter(std::string_view name, Clock::time_point time,
                           const JsonObject& values) {
  add(JsonObject()
          .put("ph", "C")
          .put("name", name)
          .put("ts", microseconds(time))
          .put("args", values));
}

bool Timeline::sample(int64_t memory, int64_t budget) {
  const Clock::time_point now = Clock::now();
  if (is_still_) sampled_ = now;  // what was written has held until now
  peak_ = std::max(peak_, memory);
  is_still_ = written_ == std::pair<int64_t, int64_t>(peak_, 0) && memory == peak_ && rows_ == 0;
  if (is_still_) {
    flush();
    return false;
  }
  if (now - sampled_ <
      std::max<Clock::duration>(kFinestSample, (now - created_) / kSamplesPerAge)) {
    return true;
  }
  // Each value stands from the start of the time that it is about.
  const double seconds = std::chrono::duration<double>(now - sampled_).count();
  add_counter("memory", sampled_, JsonObject().put("in use", peak_).put("budget", budget));
  add_counter("rows", sampled_, JsonObject().put("a second", static_cast<double>(rows_) / seconds));
  written_ = {std::exchange(peak_, memory), std::exchange(rows_, 0)};
  sampled_ = now;
  flush();
  return true;
}

void Timeline::flush() {
  for (std::string_view left = buffer_; file_ && !left.empty();) {
    const ssize_t written = ::write(file_.get(), left.data(), left.size());
    if (written > 0) {
      left.remove_prefix(written);
    } else if (errno != EINTR) {
      std::perror("Headrace cannot write its timeline, which ends here");
      file_.reset();
    }
  }
  buffer_.clear();
}

}  // namespace headrace
