#pragma once

#include <cstdint>
#include <deque>
#include <vector>

#include "sched/actions.h"
#include "sched/slice_queue.h"

namespace headrace::sched {

/// After this long, a consumer that takes nothing stops holding the others to its pace.
inline constexpr Time kPatience{1000};
/// After this long, its share goes to disk if another consumer starves for want of memory.
inline constexpr Time kAbsence{5000};

/// How a consumer reads.
struct Appetite {
  int64_t batch_rows = 0;  ///< 0 takes each block as a batch.
  int64_t prefetch = 1;    ///< Batches to have ready, if the budget allows.
};

/// How much a consumer is sent before it has taken any: enough that it never waits for a round
/// trip.
struct SendAhead {
  int64_t bytes = 8 << 20;
  size_t slices = 64;
};

/// The rows that have been dealt to one consumer and that it has not yet taken.
class Consumer {
 public:
  enum class State : uint8_t {
    kExpected,  ///< It has not started. Its share is kept.
    kReading,
    kEnded,  ///< It has been told of the end.
    kLeft,   ///< Its share is no longer kept.
  };

  Consumer(PipelineId pipeline, int32_t rank) : pipeline_(pipeline), rank_(rank) {}

  void send_ahead(SendAhead ahead) { ahead_ = ahead; }
  [[nodiscard]] const SendAhead& ahead() const { return ahead_; }
  void join(Appetite appetite, Time now);
  /// `before` and `after` are as in Dealt.
  void add(std::vector<Slice> slices, Place before, Place after, Time now);
  void take(int64_t rows, Time now);
  /// Returns the rows that it never took, except any that were spilled.
  std::deque<Slice> leave();

  /// Sends the next few slices. The rest stay here, where they can still be spilled.
  void deliver(Actions& actions);
  /// Takes all its rows off the budget, writing out those that have not been sent.
  void spill(Actions& actions);
  void spilled();
  /// Ends its stream, now if it is reading and otherwise as soon as it is.
  void fail(Failure failure);
  void end(const Failure& failure, Actions& actions);

  [[nodiscard]] State state() const { return state_; }
  [[nodiscard]] bool present() const { return state_ <= State::kReading; }
  [[nodiscard]] bool starving() const { return state_ == State::kReading && queue_.empty(); }
  [[nodiscard]] bool under_prefetch() const;
  [[nodiscard]] const Appetite& appetite() const { return appetite_; }
  [[nodiscard]] int64_t dealt_rows() const { return dealt_rows_; }
  [[nodiscard]] int64_t slices() const { return std::ssize(queue_); }
  /// These two count only what is on the budget.
  [[nodiscard]] int64_t held_rows() const { return held_rows_; }
  [[nodiscard]] int64_t held_bytes() const { return held_bytes_; }
  /// The furthest that it has fallen behind while the others no longer waited for it.
  [[nodiscard]] int64_t excused_bytes() const { return excused_bytes_; }
  /// Since when it has had rows and taken none.
  [[nodiscard]] Time idle_since() const { return idle_since_; }

 private:
  struct Entry {
    Slice slice;  // without its block once it is off the budget
    int64_t bytes = 0;
    Dealt dealt;
    bool being_written = false;
  };

  void uncharge(Entry& entry);

  PipelineId pipeline_;
  int32_t rank_;
  SendAhead ahead_;
  State state_ = State::kExpected;
  Appetite appetite_;
  Failure failure_;
  std::deque<Entry> queue_;
  size_t sent_ = 0;          // entries at the front that the consumer has been given
  size_t spill_cursor_ = 0;  // entries at the front that `spill` has been through
  size_t write_cursor_ = 0;  // entries at the front of which none is being written
  int64_t sent_bytes_ = 0;
  int64_t rows_ = 0;
  int64_t held_rows_ = 0;
  int64_t held_bytes_ = 0;
  int64_t excused_bytes_ = 0;
  int64_t dealt_rows_ = 0;
  Time idle_since_{};
};

}  // namespace headrace::sched
