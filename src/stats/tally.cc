#include "stats/tally.h"

#include <algorithm>
#include <atomic>
#include <cmath>

namespace headrace {
namespace {

constexpr double kNanosecond = 1e-9;

int64_t get(const int64_t& counter) {
  // NOLINTNEXTLINE(*-const-cast): C++20 has no atomic_ref of a constant
  return std::atomic_ref(const_cast<int64_t&>(counter)).load(std::memory_order_relaxed);
}

void put(int64_t& counter, int64_t value) {
  std::atomic_ref(counter).store(value, std::memory_order_relaxed);
}

double in_seconds(const int64_t& counter) {
  return static_cast<double>(get(counter)) * kNanosecond;
}

}  // namespace

void Tally::set_role(ConsumerRole role) { put(role_, static_cast<int64_t>(role)); }

void Tally::add_batch(int64_t rows) {
  put(batches_, batches_ + 1);
  put(rows_, rows_ + rows);
}

void Tally::add_delay(Clock::duration delay) {
  const int64_t nanoseconds = std::max<int64_t>(std::chrono::nanoseconds(delay).count(), 1);
  put(all_delays_, all_delays_ + nanoseconds);
  if (first_delay_ == 0) put(first_delay_, nanoseconds);
  put(longest_delay_, std::max(longest_delay_, nanoseconds));
  const auto bucket = static_cast<size_t>(std::log2(nanoseconds) * kBucketsPerDoubling);
  int64_t& count = delays_.at(std::min(bucket, delays_.size() - 1));
  put(count, count + 1);
}

void Tally::set_starved(Clock::duration starved, Clock::time_point now) {
  put(starved_until_, std::chrono::nanoseconds(now.time_since_epoch()).count());
  put(starved_, std::chrono::nanoseconds(starved).count());
}

Tally::Clock::duration Tally::starved() const { return std::chrono::nanoseconds(get(starved_)); }

Tally::Clock::time_point Tally::starved_until() const {
  return Clock::time_point(std::chrono::nanoseconds(get(starved_until_)));
}

double Tally::quantile(double share) const {
  const int64_t batches = get(batches_);
  int64_t slower = batches - static_cast<int64_t>(std::ceil(static_cast<double>(batches) * share));
  for (size_t bucket = delays_.size(); bucket-- > 0;) {
    slower -= get(delays_.at(bucket));
    if (slower >= 0) continue;
    const double middle = std::exp2((static_cast<double>(bucket) + 0.5) / kBucketsPerDoubling);
    return std::min(middle * kNanosecond, in_seconds(longest_delay_));
  }
  return 0;
}

ConsumerStats Tally::read() const {
  return {.role = static_cast<ConsumerRole>(get(role_)),
          .batches = get(batches_),
          .rows = get(rows_),
          .starved_seconds = in_seconds(starved_),
          .batching_seconds = std::max(in_seconds(all_delays_) - in_seconds(starved_), 0.0),
          .first_delay = in_seconds(first_delay_),
          .p50_delay = quantile(0.5),
          .p95_delay = quantile(0.95),
          .longest_delay = in_seconds(longest_delay_)};
}

}  // namespace headrace
