#pragma once

#include <atomic>
#include <cstdint>
#include <memory>
#include <mutex>
#include <string>
#include <vector>

#include "block/ipc.h"
#include "engine/parking.h"
#include "engine/protocol.h"
#include "memory/arena.h"
#include "os/channel.h"

namespace headrace {

/// The error for any use of an engine that has gone.
Error engine_stopped();

/// A connection to an engine, with this process's view of its arena. Thread-safe. Pins and handles
/// keep it open. In a forked child it is dead, and sends nothing.
class Session : public std::enable_shared_from_this<Session> {
 public:
  /// Throws Error if no engine of this user is at the address.
  static std::shared_ptr<Session> connect(const std::string& address);
  /// Takes a socket whose other end the engine holds.
  explicit Session(Fd socket);

  [[nodiscard]] const protocol::Welcome& welcome() const { return welcome_; }
  [[nodiscard]] Arena& arena() const { return *arena_; }
  /// Null for most engines.
  [[nodiscard]] Parking* parking() const { return parking_.get(); }
  uint64_t new_stream_id() { return next_stream_++; }

  void send(const protocol::Request& request, std::vector<Fd> descriptors = {});
  /// Sends a request and waits for its answer. Throws the engine's Error.
  template <class Answer>
  Answer call(const protocol::Request& request, std::vector<Fd>* descriptors = nullptr) {
    return std::get<Answer>(exchange(request, descriptors));
  }

  /// Sends Unpin when its last copy is dropped.
  std::shared_ptr<const void> pin(const protocol::Location& location);
  /// Returns a location's rows: if they are in the arena, as a view that keeps `pin`.
  /// `descriptors` are those of the message that brought it.
  Table load(const protocol::Location& location, const std::vector<Fd>& descriptors,
             std::shared_ptr<const void> pin);
  /// The other way round, to a location that the caller has pinned.
  void write(const EncodedBlock& block, const protocol::Location& location,
             const std::vector<Fd>& descriptors);

  /// Call before a fork. The batches that the child inherits stay valid while any process has the
  /// returned descriptor open, which the caller must close.
  [[nodiscard]] int keep_pins_for_child();

  /// While one exists, the client is sure to send again soon, so one small Unpin may wait for that
  /// and spare the engine a wake-up.
  class Busy {
   public:
    explicit Busy(Session& session);
    Busy(const Busy&) = delete;
    Busy& operator=(const Busy&) = delete;
    ~Busy();

   private:
    Session& session_;
  };

  /// Where a worker, which makes no calls, receives its orders.
  Channel& orders() { return channel_; }

 private:
  void unpin(const protocol::Location& location);
  protocol::Answer exchange(const protocol::Request& request, std::vector<Fd>* descriptors);

  std::mutex send_mutex_;  // guards the channel's sending side and the two members below
  int busy_ = 0;
  bool unpin_waiting_ = false;
  std::mutex call_mutex_;  // guards the receiving side, from a request to its answer, and the next
  int unanswered_ = 0;     // more than one after an interrupted call
  Channel channel_;
  protocol::Welcome welcome_;
  std::shared_ptr<Arena> arena_;
  std::shared_ptr<Parking> parking_;
  std::atomic<uint64_t> next_stream_{1};
};

/// Keeps a split or a store in the engine.
class Handle {
 public:
  /// Takes over the hold that the engine answered with.
  Handle(std::shared_ptr<Session> session, protocol::Held held)
      : session_(std::move(session)), id_(held.handle) {}
  Handle(const Handle&) = delete;
  Handle& operator=(const Handle&) = delete;
  ~Handle();

  [[nodiscard]] uint64_t id() const { return id_; }

 private:
  std::shared_ptr<Session> session_;
  uint64_t id_;
};

}  // namespace headrace
