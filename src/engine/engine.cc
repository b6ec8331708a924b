#include "engine/engine.h"

#include <algorithm>
#include <cstdio>

#include "engine/gpus.h"
#include "engine/server.h"
#include "os/fork.h"
#include "os/machine.h"
#include "os/socket.h"

namespace headrace {
namespace {

constexpr int64_t kBudgetPerCore = 512 << 20;
constexpr std::chrono::milliseconds kTick{250};

std::unique_ptr<Timeline> timeline_in(int file, const std::string& job) {
  return file < 0 ? nullptr : std::make_unique<Timeline>(Fd::duplicate_of(file), job);
}

}  // namespace

class Engine::Running {
 public:
  Running(int cores, int64_t budget, const EngineOptions& options, Launcher* launcher, Gpus& gpus)
      : storage_(budget, options.spill_folder),
        welcome_{
            .address = storage_.address(),
            .secret = options.membership.secret.empty() ? random_name() : options.membership.secret,
            .cores = cores,
            .budget = budget,
            .gpus = static_cast<int32_t>(options.gpus.size()),
            .spill_folder = options.spill_folder},
        timeline_(timeline_in(options.timeline, welcome_.secret)),
        executor_(std::make_unique<Executor>(
            loop_, storage_, welcome_,
            Workers::Means{launcher, options.host, &gpus, timeline_.get()})),
        uplink_(options.membership.make_uplink
                    ? options.membership.make_uplink(loop_, storage_, *executor_)
                    : nullptr),
        server_(std::make_unique<Server>(loop_, storage_, *executor_, welcome_, uplink_.get(),
                                         timeline_.get(), options.membership.alias)),
        on_stop_(options.membership.on_stop) {
    if (options.host != nullptr) storage_.open_parking();
    thread_ = start_thread("headrace-engine", [this] { run(); });
  }

  Running(const Running&) = delete;
  Running& operator=(const Running&) = delete;
  ~Running() {
    loop_.post([this] { stopping_ = true; });
  }

  [[nodiscard]] const std::string& address() const { return welcome_.address; }

 private:
  /// Returns whether the passing of time may change anything.
  bool advance() {
    bool minds_time = executor_->advance();
    while (uplink_ && uplink_->advance()) minds_time = executor_->advance();
    const Budget& memory = storage_.budget();
    if (timeline_) minds_time |= timeline_->sample(memory.in_use(), memory.limit());
    return minds_time || (uplink_ && uplink_->minds_time());
  }

  void run() {
    try {
      while (!stopping_) loop_.turn(advance() ? std::optional(kTick) : std::nullopt);
    } catch (const std::exception& error) {
      std::fprintf(stderr, "Headrace's engine has stopped: %s\n", error.what());
    }
    if (on_stop_) on_stop_();
    // The arena outlives the engine in any process that keeps a batch, so empty the rest of it.
    server_->release_all_but_pins();
    storage_.trim(/*idle=*/true);
    storage_.leave_parking();
    server_.reset();
    uplink_.reset();
    executor_.reset();
  }

  Storage storage_;
  protocol::Welcome welcome_;
  EventLoop loop_;
  std::unique_ptr<Timeline> timeline_;
  std::unique_ptr<Executor> executor_;
  std::unique_ptr<Uplink> uplink_;
  std::unique_ptr<Server> server_;
  std::function<void()> on_stop_;
  bool stopping_ = false;
  std::jthread thread_;
};

Engine::Engine(const EngineOptions& options, Launcher* launcher)
    : gpus_(std::make_shared<Gpus>(options.gpus)), generation_(fork_generation()) {
  const int cores = options.cores.value_or(usable_cores());
  const int64_t budget =
      options.budget.value_or(std::min(usable_memory() / 4, kBudgetPerCore * cores));
  if (cores < 1 || budget < 1) {
    throw Error(ErrorKind::kInvalid, "the engine needs at least one core and a positive budget");
  }
  running_ = std::make_unique<Running>(cores, budget, options, launcher, *gpus_);
  address_ = running_->address();
}

Engine::~Engine() { stop(); }

void Engine::stop() {
  if (generation_ == fork_generation()) {
    running_.reset();
  } else {
    std::ignore = running_.release();  // its threads and locks are the parent's
  }
}

}  // namespace headrace
