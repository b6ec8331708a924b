#pragma once

#include <chrono>
#include <condition_variable>
#include <mutex>
#include <optional>
#include <utility>

namespace headrace::cluster {

/// Gathers what one thread has to send, until another takes it all. Thread-safe.
template <class Contents>
class Post {
 public:
  /// `add` is called with the contents. What is not urgent may wait a moment for company.
  template <class Add>
  void put(Add add, bool is_urgent = true) {
    const std::scoped_lock lock(mutex_);
    const bool is_news = contents_.empty() || (is_urgent && !is_urgent_);
    add(contents_);
    is_urgent_ |= is_urgent;
    if (is_news) changed_.notify_one();
  }

  /// Waits until there is something. Returns nothing once it is closed.
  std::optional<Contents> take() {
    std::unique_lock lock(mutex_);
    changed_.wait(lock, [this] { return is_closed_ || !contents_.empty(); });
    changed_.wait_for(lock, kLongestWait, [this] { return is_closed_ || is_urgent_; });
    if (is_closed_) return std::nullopt;
    is_urgent_ = false;
    return std::exchange(contents_, {});
  }

  [[nodiscard]] bool is_closed() {
    const std::scoped_lock lock(mutex_);
    return is_closed_;
  }
  void close() {
    const std::scoped_lock lock(mutex_);
    is_closed_ = true;
    changed_.notify_all();
  }

 private:
  static constexpr std::chrono::milliseconds kLongestWait{100};

  std::mutex mutex_;  // guards everything below
  std::condition_variable changed_;
  Contents contents_;
  bool is_urgent_ = false;
  bool is_closed_ = false;
};

}  // namespace headrace::cluster
