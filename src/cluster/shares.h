#pragma once

#include <cstdint>
#include <vector>

#include "cluster/fleet.h"

namespace headrace::cluster {

/// Whether a segment's workers are counted over the whole cluster, or fit only some nodes.
inline bool is_placed(const Concurrency& asked) {
  return asked.most > 0 || asked.gpus > 0 || !asked.needs.empty();
}

/// How many of a segment's workers each node has.
class Shares {
 public:
  /// `turn` varies which of several equal nodes comes first.
  Shares(const Fleet& fleet, Concurrency asked, uint64_t turn)
      : fleet_(fleet), asked_(std::move(asked)), turn_(turn) {}

  /// Follows the nodes that have come and gone. No node's share changes once it has one.
  void update();
  [[nodiscard]] int32_t of(NodeId node) const { return workers_[node]; }
  [[nodiscard]] bool is_empty() const { return total_ == 0; }
  /// What the node's own engine is to be asked for.
  [[nodiscard]] Concurrency on(NodeId node) const;
  /// Says what each worker needs, and the most that a node has.
  [[nodiscard]] std::string shortage() const;

 private:
  /// How many workers the node has room for.
  [[nodiscard]] int32_t room_on(NodeId node) const;

  const Fleet& fleet_;
  Concurrency asked_;
  uint64_t turn_;
  std::vector<int32_t> workers_;
  int64_t total_ = 0;
  int64_t changes_ = -1;
};

}  // namespace headrace::cluster
