#pragma once

#include <memory>
#include <optional>

#include "engine/outlet.h"
#include "engine/peer.h"

namespace headrace {

/// An engine's tie to a cluster, which serves the requests about the cluster's splits and stores.
/// It belongs to the engine's thread, and ignores an outlet or a client that it does not know.
class Uplink {
 public:
  virtual ~Uplink() = default;

  /// Takes a Drop, or a call that it answers later.
  virtual void forward(Peer& client, protocol::Request request) = 0;
  /// Takes a ShareStore.
  virtual void share(Peer& client, std::shared_ptr<const Store> store) = 0;
  /// Throws Error. The outlet must leave before it is destroyed.
  virtual void enter(Peer& client, Outlet& outlet, const protocol::OpenStream& request) = 0;
  /// Returns whether the outlet is its own.
  virtual bool signal(Outlet& outlet, protocol::Signal::What what) = 0;
  /// Nothing unless the outlet is its own.
  virtual std::optional<Stats> stats(Outlet& outlet) = 0;
  virtual void leave(Outlet& outlet) = 0;
  /// For a client that has gone, and whose outlets have left.
  virtual void forget(const Peer& client) = 0;

  /// Call after the executor's. Returns whether that has something new to do.
  virtual bool advance() = 0;
  [[nodiscard]] virtual bool minds_time() const = 0;
};

}  // namespace headrace
