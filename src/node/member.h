#pragma once

#include <cstdint>
#include <map>
#include <string_view>

#include "engine/uplink.h"
#include "node/reader.h"
#include "node/strand.h"

namespace headrace::cluster {

/// An engine's part in a cluster: it passes its clients' calls on to the coordinator, and carries
/// out what that decides.
class Member final : public Uplink {
 public:
  Member(EventLoop& loop, Storage& storage, Executor& executor, Outbox& outbox, NodeId self)
      : storage_(storage),
        executor_(executor),
        outbox_(outbox),
        depot_(loop, storage, outbox, self) {}

  void forward(Peer& client, protocol::Request request) override;
  void share(Peer& client, std::shared_ptr<const Store> store) override;
  void enter(Peer& client, Outlet& outlet, const protocol::OpenStream& request) override;
  bool signal(Outlet& outlet, protocol::Signal::What what) override;
  std::optional<Stats> stats(Outlet& outlet) override;
  void leave(Outlet& outlet) override;
  void forget(const Peer& client) override;
  bool advance() override;
  [[nodiscard]] bool minds_time() const override { return !readers_.empty(); }

  /// Takes a batch of the coordinator's messages.
  void receive(std::string_view batch);
  Depot& depot() { return depot_; }

 private:
  uint64_t number_of(Peer& client);
  void on(const Answered& answered);
  void on(ToReader message);
  void on(ToStrand message);
  void on(const Free& free) { depot_.free(free.block); }
  void on(const Located& located) { depot_.located(located); }

  Storage& storage_;
  Executor& executor_;
  Outbox& outbox_;
  Depot depot_;
  uint64_t next_number_ = 1;
  std::map<const void*, uint64_t> numbers_;  // of clients and outlets
  std::map<uint64_t, Peer*> clients_;
  std::map<uint64_t, Reader> readers_;
  std::map<uint64_t, Strand> strands_;
};

}  // namespace headrace::cluster
