#pragma once

#include <cstdint>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "engine/executor.h"
#include "engine/outlet.h"
#include "engine/peer.h"
#include "engine/registry.h"
#include "engine/uplink.h"

namespace headrace {

/// Accepts clients and serves their requests. Whatever a client holds goes with its connection.
class Server {
 public:
  /// `uplink` and `timeline` may be null. `alias`, unless empty, is a second address to listen at.
  Server(EventLoop& loop, Storage& storage, Executor& executor, const protocol::Welcome& welcome,
         Uplink* uplink, Timeline* timeline, const std::string& alias);
  ~Server();

  /// Lets go of every stream, split and store, and keeps only the pages that clients still view.
  void release_all_but_pins();

 private:
  struct Client {
    std::unique_ptr<Peer> peer;
    Registry::Account account;
    std::map<uint64_t, std::unique_ptr<Outlet>> outlets;
  };
  /// The pins that a client had when it forked, kept until the child ends.
  struct Inheritance {
    std::vector<Placed> blocks;
    Fd child;
    std::unique_ptr<EventLoop::Watch> watch;
  };

  void accept(const Fd& listener);
  void on_readable(uint64_t id);
  void handle(Client& client, protocol::Request& request, std::vector<Fd>& descriptors);
  void open_stream(Client& client, const protocol::OpenStream& request, Fd socket);
  void signal(Client& client, const protocol::Signal& signal);
  Stats stats_so_far(Client& client, uint64_t stream);
  void leave(Outlet& outlet);
  /// Returns whether the uplink has taken the request. Throws Error.
  bool pass_up(Client& client, protocol::Request& request);
  protocol::Answer call(Client& client, protocol::Request& request, std::vector<Fd>& descriptors);
  void bequeath(const Client& client, Fd child);
  void release(Client& client);

  EventLoop& loop_;
  Storage& storage_;
  Executor& executor_;
  const protocol::Welcome& welcome_;
  Uplink* uplink_;
  Timeline* timeline_;
  Registry registry_;
  std::map<uint64_t, Client> clients_;
  std::map<uint64_t, Inheritance> inheritances_;
  uint64_t next_id_ = 0;
  Fd listener_;
  Fd reserve_;  // given up to turn a client away when there are no descriptors left
  EventLoop::Watch watch_;
  Fd alias_listener_;
  std::optional<EventLoop::Watch> alias_watch_;
};

}  // namespace headrace
