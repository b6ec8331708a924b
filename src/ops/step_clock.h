#pragma once

#include <chrono>
#include <cstddef>
#include <utility>
#include <vector>

namespace headrace {

/// Shares out one worker's time among the parts of its segment. For one thread.
class StepClock {
 public:
  enum Part : size_t {  // NOLINT(*-enum-size, *-use-enum-class): steps are numbered on from these
    kWaiting,
    kSetUp,
    kHandOver,
    kOrigin,
    kFirstStep,
  };

  /// Gives its time to a part, and then goes back to the one before.
  class Visit {
   public:
    Visit(StepClock& clock, size_t part) : clock_(clock), before_(clock.enter(part)) {}
    Visit(const Visit&) = delete;
    Visit& operator=(const Visit&) = delete;
    ~Visit() { clock_.enter(before_); }

   private:
    StepClock& clock_;
    size_t before_;
  };

  explicit StepClock(size_t steps = 0) : seconds_(kFirstStep + steps) {}

  /// Returns the part that it was in.
  size_t enter(size_t part) noexcept {
    const auto now = std::chrono::steady_clock::now();
    seconds_[part_] += std::chrono::duration<double>(now - std::exchange(since_, now)).count();
    return std::exchange(part_, part);
  }
  /// Each part's seconds since the last call.
  std::vector<double> take() {
    enter(part_);
    return std::exchange(seconds_, std::vector<double>(seconds_.size()));
  }

 private:
  std::vector<double> seconds_;
  size_t part_ = kWaiting;
  std::chrono::steady_clock::time_point since_ = std::chrono::steady_clock::now();
};

}  // namespace headrace
