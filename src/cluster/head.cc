#include "cluster/head.h"

#include "cluster/coordinator.h"

namespace headrace::cluster {
namespace {

constexpr std::chrono::milliseconds kCoordinatorTick{100};

}  // namespace

Head::Head()
    : coordinator_(std::make_unique<Coordinator>(loop_)),
      thread_(start_thread("headrace-head", [this] { run(); })) {}

Head::~Head() { stop(); }

void Head::stop() {
  loop_.post([this] { is_stopping_ = true; });
}

void Head::add_node(NodeId node, NodeInfo info) {
  loop_.post([this, node, info = std::move(info)] { coordinator_->add_node(node, info); });
}

void Head::lose_node(NodeId node) {
  loop_.post([this, node] { coordinator_->lose_node(node); });
}

void Head::give(NodeId node, std::string batch) {
  loop_.post([this, node, batch = std::move(batch)] { coordinator_->receive(node, batch); });
}

std::optional<Fleet::Mail> Head::take() {
  std::optional<Fleet::Mail> mail = post_.take();
  if (!mail && !failure_.empty()) throw Error(ErrorKind::kEngine, failure_);
  return mail;
}

void Head::run() {
  using Clock = std::chrono::steady_clock;
  const Clock::time_point began = Clock::now();
  try {
    while (!is_stopping_) {
      loop_.turn(coordinator_->minds_time() ? std::optional(kCoordinatorTick) : std::nullopt);
      const Fleet::Mail mail =
          coordinator_->advance(std::chrono::duration_cast<sched::Time>(Clock::now() - began));
      if (mail.empty()) continue;
      post_.put([&](Fleet::Mail& all) {
        for (const auto& [node, batch] : mail) all[node] += batch;
      });
    }
  } catch (const std::exception& error) {
    failure_ = std::string("the cluster's coordinator has stopped: ") + error.what();
  }
  post_.close();
}

}  // namespace headrace::cluster
