#pragma once

#include <cstdint>
#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <vector>

#include "engine/storage.h"
#include "node/outbox.h"
#include "node/parcel.h"
#include "os/event_loop.h"
#include "os/threads.h"

namespace headrace::cluster {

/// The blocks that a node keeps for the cluster, and copies of those that it needs from others.
/// Both are on the budget, or on disk. It belongs to the engine's thread.
class Depot {
 public:
  /// Some rows, as they become available here. Dropping it gives up on them.
  struct Want {
    [[nodiscard]] bool is_ready() const { return missing == 0 || problem; }

    std::vector<Ref> refs;
    std::vector<Placed> rows;
    size_t missing = 0;
    std::optional<protocol::Problem> problem;
  };

  Depot(EventLoop& loop, Storage& storage, Outbox& outbox, NodeId self)
      : loop_(loop), storage_(storage), outbox_(outbox), self_(self) {}

  /// Keeps a block where it lies, if there is room: in the cache, or else as one in transit.
  bool keep(BlockId id, const Placed& block, bool is_stored);
  /// Keeps a copy on disk, and then calls `done` with null or a failure. Throws Error.
  void keep_on_disk(BlockId id, const Placed& block, std::function<void(sched::Failure)> done);
  /// Keeps a store's blocks under a new unit's number, which it returns.
  uint64_t keep_all(const std::shared_ptr<const Store>& store);
  void free(BlockId id) { blocks_.erase(id); }

  std::shared_ptr<const Want> obtain(std::vector<Ref> refs);
  void located(const Located& answer);
  /// Sends out for what has been asked for since the last call.
  void send_errands();

  /// These serve another node's errand. Its blocks stay until `end_loan`.
  std::pair<uint64_t, std::vector<std::optional<Excerpt>>> lend(const std::vector<Ref>& refs);
  void end_loan(uint64_t loan) { loans_.erase(loan); }

  /// These finish an errand of its own. A size of 0 is that of a block that is missing.
  [[nodiscard]] size_t count_of(uint64_t ticket) const { return errands_.at(ticket).size(); }
  std::vector<Spot> make_room(uint64_t ticket, const std::vector<int64_t>& sizes);
  /// What has no room by then is sought elsewhere, unless there is a problem.
  void end_errand(uint64_t ticket, bool was_answered,
                  const std::optional<protocol::Problem>& problem);

 private:
  struct Kept {
    Placed block;
    std::shared_ptr<const Store> charge;
  };
  struct Item {
    std::weak_ptr<Want> want;
    size_t index = 0;
    Ref ref;
    std::optional<Placed> room;
  };

  void seek(Item item);
  void ask_coordinator(Item item, bool is_missing);
  Spot spot_of(const Placed& block, bool for_writing);

  EventLoop& loop_;
  Storage& storage_;
  Outbox& outbox_;
  NodeId self_;
  uint64_t next_number_ = 1;
  std::map<BlockId, Kept> blocks_;
  std::map<NodeId, std::vector<Item>> to_fetch_;
  std::map<uint64_t, std::vector<Item>> errands_;
  std::multimap<BlockId, Item> sought_;
  size_t sought_after_sweep_ = 0;
  std::map<uint64_t, std::vector<Placed>> loans_;  // also what is being written to disk
  ThreadPool disk_{"headrace-keep", 2};
};

}  // namespace headrace::cluster
