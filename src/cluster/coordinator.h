#pragma once

#include <cstdint>
#include <deque>
#include <map>
#include <string_view>
#include <utility>

#include "cluster/director.h"
#include "engine/registry.h"

namespace headrace::cluster {

/// Holds a cluster's splits and stores, and decides what runs where and who gets which rows. It
/// never sees a row.
///
/// It has no thread or clock of its own. Its driver reports events, then calls `advance` and posts
/// the mail. Only the sources' metadata is read elsewhere, and comes back through `loop`.
class Coordinator {
 public:
  explicit Coordinator(EventLoop& loop);
  Coordinator(const Coordinator&) = delete;
  Coordinator& operator=(const Coordinator&) = delete;
  ~Coordinator();

  /// Numbers are never used twice, and may have gaps.
  void add_node(NodeId node, NodeInfo info);
  void lose_node(NodeId node);
  /// Takes a batch of messages. Those of a node that was lost are ignored.
  void receive(NodeId node, std::string_view batch);

  [[nodiscard]] Fleet::Mail advance(sched::Time now);
  /// Whether `advance` may have something to do later even if no event comes.
  [[nodiscard]] bool minds_time() const { return !director_.is_idle(); }

 private:
  using ClientId = std::pair<NodeId, uint64_t>;
  struct Reader {
    std::shared_ptr<Split> split;
    sched::PipelineId pipeline = 0;
    int32_t rank = 0;
  };

  void on(NodeId node, Call call);
  void on(NodeId node, const Offer& offer);
  void on(NodeId node, const Enter& enter);
  void on(NodeId node, const Read& read);
  void on(NodeId node, const Gone& gone);
  void on(NodeId node, const Locate& locate);
  void on(NodeId node, Report report);
  protocol::Answer answer(Registry::Account& account, protocol::Request& request);
  [[nodiscard]] protocol::Capacity capacity() const;
  void leave(ReaderId id);

  Fleet fleet_;
  ThreadPool io_{"headrace-io", 8};
  Director director_;
  Registry registry_;
  std::map<ClientId, Registry::Account> accounts_;
  std::map<ReaderId, Reader> readers_;
  std::map<std::pair<const Split*, int32_t>, ReaderId> seats_;
  /// Each waits for the rank's earlier reader to say how many rows it took.
  std::map<ReaderId, Enter> entering_;
};

}  // namespace headrace::cluster
