#pragma once

#include <array>
#include <chrono>
#include <cstdint>

#include "headrace/stats.h"

namespace headrace {

/// What one consumer has taken, and how long it has waited. It lies in shared memory, where the
/// consumer writes it and the engine reads it at any time, also after the consumer's death.
///
/// It must start as zeros. Only one thread may write it.
class Tally {
 public:
  using Clock = std::chrono::steady_clock;

  void set_role(ConsumerRole role);
  /// A batch that is given no delay was at hand.
  void add_batch(int64_t rows);
  void add_delay(Clock::duration delay);
  /// `starved` counts all its waits for rows, of which the last has lasted until `now`.
  void set_starved(Clock::duration starved, Clock::time_point now);

  [[nodiscard]] Clock::duration starved() const;
  [[nodiscard]] Clock::time_point starved_until() const;
  /// All but the rank and the seconds.
  [[nodiscard]] ConsumerStats read() const;

 private:
  static constexpr int kBucketsPerDoubling = 4;
  static constexpr int kDoublings = 48;

  [[nodiscard]] double quantile(double share) const;

  // Times are in nanoseconds.
  int64_t role_;
  int64_t batches_;
  int64_t rows_;
  int64_t starved_;
  int64_t starved_until_;
  int64_t all_delays_;
  int64_t first_delay_;
  int64_t longest_delay_;
  std::array<int64_t, size_t{kBucketsPerDoubling} * kDoublings> delays_;
};

}  // namespace headrace
