#pragma once

#include <chrono>
#include <cstddef>
#include <deque>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "os/fd.h"

namespace headrace {

struct Frame {
  std::string bytes;
  std::vector<Fd> descriptors;
};

/// Frames, and the descriptors that travel with them, over a Unix stream socket.
///
/// One thread may send while another receives. Frames to a peer that has gone are dropped: it is
/// the receiving side that learns of the end.
class Channel {
 public:
  Channel() = default;
  explicit Channel(Fd socket) : socket_(std::move(socket)) {}

  [[nodiscard]] const Fd& socket() const { return socket_; }

  void queue(std::string_view bytes, std::vector<Fd> descriptors = {});
  /// Writes what is queued, as far as it can without waiting. Returns whether that was all.
  bool try_flush();
  /// Waits until everything is written.
  void flush() { write_out(0); }
  /// Queues a frame and flushes.
  void send(std::string_view bytes, std::vector<Fd> descriptors = {});

  /// Returns the next frame if it has arrived whole. Never waits.
  std::optional<Frame> try_receive();
  /// Like `try_receive`, but only of what earlier calls have read, so without a system call.
  std::optional<Frame> pop();
  /// Returns nothing at the end of the stream and, given a timeout, after it or on a signal.
  std::optional<Frame> receive(std::optional<std::chrono::milliseconds> timeout = std::nullopt);
  /// Whether the peer has closed its end. Frames may still be waiting in `pop`.
  [[nodiscard]] bool ended() const { return ended_; }

  /// Where frames carry one descriptor at most: one that this process had no room for then arrives
  /// as an empty Fd, and does not end the channel.
  void mark_lost_descriptor() { marks_lost_descriptor_ = true; }

 private:
  struct Packet {
    std::string bytes;
    std::vector<Fd> descriptors;  // sent with the first byte
    size_t sent = 0;
  };

  bool write_out(int flags);
  bool read_more();

  Fd socket_;
  std::deque<Packet> outbox_;
  std::string inbox_;
  size_t consumed_ = 0;
  std::deque<Fd> arrived_;
  bool marks_lost_descriptor_ = false;
  bool ended_ = false;
};

}  // namespace headrace
