#pragma once

#include <chrono>
#include <cstdint>
#include <deque>
#include <memory>
#include <optional>

#include "engine/outlet.h"
#include "node/depot.h"

namespace headrace::cluster {

/// Feeds a consumer on this node the rows that the coordinator deals it, and reports how many it
/// has taken.
class Reader {
 public:
  Reader(uint64_t number, Outlet& outlet, Depot& depot, Outbox& outbox)
      : number_(number), outlet_(outlet), depot_(depot), outbox_(outbox) {}

  void hear(ToReader message);
  void signal(protocol::Signal::What what);
  /// The pass as the coordinator last told of it. It asks for the next call's.
  Stats stats();
  /// It may be called again.
  void leave();
  /// While the node `is_busy`, the rows taken are reported with its next mail.
  void advance(bool is_busy);

 private:
  using Clock = std::chrono::steady_clock;

  struct Pending {
    std::shared_ptr<const Depot::Want> rows;
    Dealt dealt;
  };

  void report(protocol::Signal::What what, bool is_urgent = true);

  uint64_t number_;
  Outlet& outlet_;
  Depot& depot_;
  Outbox& outbox_;
  std::deque<Pending> pending_;
  std::deque<int64_t> sent_ends_;  // of the deliveries that it has not wholly taken
  int64_t dealt_ = 0;              // these four count rows
  int64_t sent_ = 0;
  int64_t taken_ = 0;
  int64_t reported_ = 0;
  Clock::time_point reported_at_ = Clock::now();
  std::optional<Clock::time_point> asked_at_;  // for an explanation that has not come
  bool has_left_ = false;
  std::optional<Clock::time_point> left_at_;  // while the consumer waits for its statistics
  std::optional<Stats> closed_;
  Stats latest_;
};

}  // namespace headrace::cluster
