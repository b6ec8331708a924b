#pragma once

#include <arrow/buffer.h>

#include <cstdint>
#include <memory>
#include <optional>
#include <shared_mutex>
#include <span>
#include <string>
#include <vector>

#include "engine/engine.h"
#include "node/outbox.h"

namespace headrace::cluster {

class Member;

/// An engine that is one of a cluster's, as its embedder sees it. That carries its mail to and from
/// the coordinator, and runs its errands to other nodes. Thread-safe.
class Node {
 public:
  Node(NodeId self, EngineOptions options, Launcher* launcher);
  Node(const Node&) = delete;
  Node& operator=(const Node&) = delete;
  ~Node() { stop(); }

  [[nodiscard]] const std::string& address() const { return engine_->address(); }
  void give(std::string batch);
  /// These two wait, and return nothing after `stop`.
  std::optional<std::string> take_mail() { return outbox_.mail.take(); }
  std::optional<std::vector<Errand>> take_errands() { return outbox_.errands.take(); }

  /// Answers the request of another node's errand. It and the next two throw Error after `stop`.
  std::shared_ptr<arrow::Buffer> lend(const std::string& request);
  /// Ends an errand of its own with that answer.
  void end_errand(uint64_t ticket, std::span<const uint8_t> parcel);
  /// With a `problem`, those who want the blocks fail with it. Otherwise they are sought anew.
  void fail_errand(uint64_t ticket, const std::optional<std::string>& problem = {});

  void stop();

 private:
  /// Waits for the engine's thread to call it. The caller must hold the mutex.
  template <class Call>
  auto on_engine(Call call);

  Outbox outbox_;
  std::shared_mutex mutex_;  // shared by those who use the engine, until `stop` takes it
  EventLoop* loop_ = nullptr;
  Member* member_ = nullptr;
  std::unique_ptr<Engine> engine_;
};

}  // namespace headrace::cluster
