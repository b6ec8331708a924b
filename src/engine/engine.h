#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <vector>

namespace headrace {

class EventLoop;
class Executor;
class Gpus;
class Launcher;
class Storage;
class UdfHost;
class Uplink;

/// What makes an engine one of a cluster's.
struct Membership {
  std::string alias;   ///< A second address, which the node's processes can know ahead.
  std::string secret;  ///< The same on all nodes.
  std::function<std::unique_ptr<Uplink>(EventLoop&, Storage&, Executor&)> make_uplink;
  std::function<void()> on_stop;  ///< Called on the engine's thread, also if that has failed.
};

struct EngineOptions {
  /// Defaults to the cores that the process may use.
  std::optional<int> cores;
  /// Defaults to a quarter of the usable memory, or 512 MiB for each core if that is less.
  std::optional<int64_t> budget;
  std::string spill_folder = "/tmp";
  /// The job's GPUs, as CUDA_VISIBLE_DEVICES names them.
  std::vector<std::string> gpus;
  Membership membership;
  /// If not negative, a file to which the engine appends its Timeline. The caller keeps it.
  int timeline = -1;
  /// If set, it runs the users' functions, on threads, and every session must be of this process.
  /// It must outlive the engine.
  UdfHost* host = nullptr;
};

/// A machine's engine, on threads of its own. Every use goes through a Session at its address, from
/// this process or another.
class Engine {
 public:
  /// `launcher` must outlive the engine. It may be null if no Udf will need a process.
  Engine(const EngineOptions& options, Launcher* launcher);
  Engine(const Engine&) = delete;
  Engine& operator=(const Engine&) = delete;
  ~Engine();

  [[nodiscard]] const std::string& address() const { return address_; }
  /// Shared with whatever else launches the job's processes.
  [[nodiscard]] const std::shared_ptr<Gpus>& gpus() const { return gpus_; }
  /// Ends every stream with an error. Batches that users hold stay valid.
  void stop();

 private:
  class Running;

  std::shared_ptr<Gpus> gpus_;
  std::unique_ptr<Running> running_;
  std::string address_;
  uint32_t generation_;
};

}  // namespace headrace
