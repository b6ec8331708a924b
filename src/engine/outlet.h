#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <string>

#include "engine/peer.h"
#include "engine/protocol.h"
#include "engine/storage.h"
#include "os/event_loop.h"
#include "stats/timeline.h"

namespace headrace {

/// The engine's end of one consumer's stream.
class Outlet {
 public:
  /// `on_hang_up` is called when the consumer has closed its end; it must destroy the outlet.
  /// `timeline` may be null.
  Outlet(EventLoop& loop, Fd socket, Peer& peer, int32_t rank, Timeline* timeline,
         EventLoop::Callback on_hang_up);

  /// Throws Error.
  void allocate_cell(Storage& storage);
  /// Sends the first event, which shares the cell.
  void open(const std::string& origin, Position start);
  void deliver(Placed placed, const Dealt& dealt);
  void send(const protocol::StreamEvent& event) { link_.send(wire::encode(event)); }
  /// Puts the pass on the timeline, if there is one.
  void record(const Stats& stats);
  /// Does that, and sends the last event.
  void close(Stats stats);
  /// Makes the consumer stop reading even what it has already been sent.
  void supersede();
  /// The rows that the consumer has taken since the last call.
  int64_t newly_taken();
  /// The size of the consumer's own buffers.
  [[nodiscard]] int64_t bytes_held() const;
  [[nodiscard]] ConsumerStats stats() const;

 private:
  void record_wait();

  Peer& peer_;
  int32_t rank_;
  const Tally::Clock::time_point created_ = Tally::Clock::now();
  EventLoop::Link link_;
  std::shared_ptr<const Extent> page_;
  protocol::StreamCell* cell_ = nullptr;
  int64_t taken_ = 0;
  Timeline* timeline_;
  std::optional<Timeline::Track> track_;
  Tally::Clock::duration recorded_waits_{};
  Tally::Clock::time_point recorded_until_ = created_;
};

}  // namespace headrace
