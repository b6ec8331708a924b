#include "cluster/shares.h"

#include <algorithm>
#include <queue>
#include <sstream>

namespace headrace::cluster {
namespace {

constexpr double kMostWorkers = 1 << 20;

double amount_on(const NodeInfo& node, const std::string& name) {
  if (name == "GPU") return node.gpus;
  if (name == "CPU") return node.cores;
  const auto found = std::ranges::find(node.resources, name, &Resource::name);
  return found == node.resources.end() ? 0 : found->amount;
}

std::vector<Resource> needs_of(const Concurrency& asked) {
  std::vector<Resource> needs = asked.needs;
  if (asked.gpus > 0) needs.push_back({"GPU", asked.gpus});
  // Workers share their node's cores, so any at all will do.
  if (needs.empty()) needs.push_back({"CPU", 1});
  return needs;
}

}  // namespace

int32_t Shares::room_on(NodeId node) const {
  if (!fleet_.is_up(node)) return 0;
  double room = asked_.gpus > 0 ? kMostWorkers : std::max(fleet_.nodes[node].cores, 1);
  for (const Resource& need : needs_of(asked_)) {
    room = std::min(room, (amount_on(fleet_.nodes[node], need.name) / need.amount) + 1e-6);
  }
  return static_cast<int32_t>(room);
}

void Shares::update() {
  if (std::exchange(changes_, fleet_.changes) == fleet_.changes) return;
  workers_.resize(fleet_.size());
  // The node that would be least full with one more worker comes first.
  using Candidate = std::tuple<double, uint64_t, NodeId, int32_t>;
  std::priority_queue<Candidate, std::vector<Candidate>, std::greater<>> candidates;
  total_ = 0;
  for (NodeId node = 0; node < fleet_.size(); ++node) {
    const int32_t room = room_on(node);
    if (room == 0 || asked_.most == 0) workers_[node] = room;
    if (room > 0 && workers_[node] == 0) {
      candidates.emplace(1.0 / room, (node + turn_) % fleet_.size(), node, room);
    }
    total_ += workers_[node];
  }
  for (; total_ < asked_.most && !candidates.empty(); ++total_) {
    const auto [fullness, order, node, room] = candidates.top();
    candidates.pop();
    candidates.emplace((++workers_[node] + 1.0) / room, order, node, room);
  }
}

Concurrency Shares::on(NodeId node) const {
  Concurrency own = asked_;
  if (!is_placed(asked_)) return own;
  own.most = workers_[node];
  own.at_start = static_cast<int32_t>(
      std::min<int64_t>(divide_up(int64_t{asked_.at_start} * own.most, total_), own.most));
  return own;
}

std::string Shares::shortage() const {
  std::ostringstream asked;
  std::ostringstream present;
  for (const char* gap = ""; const Resource& need : needs_of(asked_)) {
    double most = 0;
    for (NodeId node = 0; node < fleet_.size(); ++node) {
      if (fleet_.is_up(node)) most = std::max(most, amount_on(fleet_.nodes[node], need.name));
    }
    asked << gap << need.amount << " " << need.name;
    present << gap << most << " " << need.name;
    gap = " and ";
  }
  return "a node with " + asked.str() + ", and the most that any has is " + present.str();
}

}  // namespace headrace::cluster
