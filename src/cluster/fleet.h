#pragma once

#include <cstdint>
#include <map>
#include <memory>
#include <string>
#include <unordered_map>
#include <vector>

#include "cluster/messages.h"
#include "sched/actions.h"

namespace headrace::cluster {

class Crew;
struct Unit;

struct NodeInfo {
  std::string name;     ///< As locality hints give it.
  std::string address;  ///< For messages.
  int32_t cores = 0;    ///< A node with none only serves its consumers, unless it has GPUs.
  int32_t gpus = 0;
  int64_t budget = 0;
  std::vector<Resource> resources;

  [[nodiscard]] std::string title() const { return "node " + name.substr(0, 8) + " at " + address; }
};

/// What all of a coordinator's passes share: the nodes, the mail for them, and the time.
struct Fleet {
  using Mail = std::map<NodeId, std::string>;

  [[nodiscard]] NodeId size() const { return static_cast<NodeId>(nodes.size()); }
  [[nodiscard]] bool is_up(NodeId node) const { return node >= 0 && node < size() && up[node]; }
  void send(NodeId node, const ToNode& message) {
    if (is_up(node)) append_message(mail[node], message);
  }

  std::vector<NodeInfo> nodes;  ///< By NodeId, with those that were lost.
  std::vector<bool> up;
  std::unordered_map<std::string, NodeId> by_name;
  int64_t changes = 0;  ///< How often a node has come or gone.
  sched::Time now{};
  uint64_t next_id = 1;
  Mail mail;
  std::unordered_map<uint64_t, std::weak_ptr<Unit>> units;
  std::unordered_map<uint64_t, Crew*> crew_of_strand;
  std::map<const Crew*, std::shared_ptr<Crew>> crews_at_work;
};

}  // namespace headrace::cluster
