#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "cluster/messages.h"
#include "cluster/post.h"

namespace headrace::cluster {

/// Asks another node for some blocks.
struct Errand {
  uint64_t ticket = 0;
  NodeId node = kNowhere;
  std::string request;
};

/// What a node's engine leaves for its embedder to carry. Thread-safe.
struct Outbox {
  void send(const ToCoordinator& message, bool is_urgent = true) {
    mail.put([&](std::string& batch) { append_message(batch, message); }, is_urgent);
  }

  Post<std::string> mail;
  Post<std::vector<Errand>> errands;
};

}  // namespace headrace::cluster
