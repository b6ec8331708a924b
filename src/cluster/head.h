#pragma once

#include <memory>
#include <optional>
#include <string>
#include <thread>

#include "cluster/fleet.h"
#include "cluster/post.h"
#include "os/event_loop.h"

namespace headrace::cluster {

class Coordinator;

/// A Coordinator on a thread of its own. Thread-safe.
class Head {
 public:
  Head();
  Head(const Head&) = delete;
  Head& operator=(const Head&) = delete;
  ~Head();

  void add_node(NodeId node, NodeInfo info);
  void lose_node(NodeId node);
  void give(NodeId node, std::string batch);
  /// Waits for mail. Returns nothing after `stop`, and throws Error if the coordinator has failed.
  std::optional<Fleet::Mail> take();
  void stop();

 private:
  void run();

  EventLoop loop_;
  std::unique_ptr<Coordinator> coordinator_;
  Post<Fleet::Mail> post_;
  bool is_stopping_ = false;
  std::string failure_;  // set before the post is closed
  std::jthread thread_;
};

}  // namespace headrace::cluster
