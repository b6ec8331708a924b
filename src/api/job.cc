#include "headrace/job.h"

#include <fcntl.h>
#include <unistd.h>

#include <atomic>
#include <cstdio>
#include <cstdlib>
#include <mutex>
#include <thread>

#include "api/errors.h"
#include "api/functions.h"
#include "api/job.h"
#include "engine/engine.h"
#include "io/requests.h"
#include "io/s3_file_system.h"
#include "os/fork.h"

namespace headrace {
namespace {

/// A file of events, which is a whole JSON list once this has gone.
class TraceFile {
 public:
  explicit TraceFile(const std::filesystem::path& path) {
    if (path.empty()) return;
    file_ = Fd::of_path(path, O_WRONLY | O_CREAT | O_TRUNC | O_APPEND, "write");
    put("[\n");
  }
  TraceFile(const TraceFile&) = delete;
  TraceFile& operator=(const TraceFile&) = delete;
  ~TraceFile() { put("{\"ph\":\"M\",\"name\":\"trace_end\",\"pid\":0}]\n"); }

  [[nodiscard]] int descriptor() const { return file_.get(); }

 private:
  /// The engine reports a file that it cannot write.
  void put(std::string_view text) const {
    if (file_) std::ignore = ::write(file_.get(), text.data(), text.size());
  }

  Fd file_;
};

std::string spill_folder_of(const InitOptions& options) {
  std::error_code problem;
  std::filesystem::path folder = options.object_spilling_directory;
  if (folder.empty()) folder = std::filesystem::temp_directory_path(problem);
  if (!problem) std::filesystem::create_directories(folder, problem);
  if (problem) throw_system_error("use the spill folder " + folder.string(), problem.value());
  return std::filesystem::absolute(folder).string();
}

struct Job {
  explicit Job(const InitOptions& options)
      : on_warning(options.on_warning),
        trace(options.trace),
        engine({.cores = options.num_cpus,
                .budget = options.object_store_memory,
                .spill_folder = spill_folder_of(options),
                .timeline = trace.descriptor(),
                .host = &data::detail::function_host()},
               nullptr),
        session(Session::connect(engine.address())) {}

  uint32_t generation = fork_generation();
  std::function<void(const std::string&)> on_warning;
  TraceFile trace;
  Engine engine;
  std::shared_ptr<Session> session;
};

struct Jobs {
  std::mutex mutex;  // guards `current`
  std::unique_ptr<Job> current;

  /// A forked child has none of its parent's threads, and so starts an engine of its own.
  Job* get() {
    if (current && current->generation != fork_generation()) std::ignore = current.release();
    return current.get();
  }
};

Jobs& jobs() {
  static auto* const all = new Jobs;  // never destroyed: the handler below ends the job
  return *all;
}

std::atomic<std::thread::id> exiting_thread;

void stop_everything() {
  if (data::detail::is_worker_thread()) return;  // it cannot wait for itself
  exiting_thread = std::this_thread::get_id();
  shutdown();
  finish_requests();
  finish_s3();
}

/// Our threads use Arrow's statics, and the users' functions their own. An exit destroys the
/// exiting thread's own variables before any of those.
struct MainThreadGuard {
  ~MainThreadGuard() {  // NOLINT(*-exception-escape): `shutdown` throws only on a worker
    if (::gettid() == ::getpid()) stop_everything();
  }
};
[[maybe_unused]] const bool is_guarded = []() noexcept {
  static thread_local const MainThreadGuard guard;
  return true;
}();

void start(const InitOptions& options) {
  jobs().current = std::make_unique<Job>(options);
  data::detail::stop_at_exit();
}

}  // namespace

void init(const InitOptions& options) {
  const std::scoped_lock lock(jobs().mutex);
  if (jobs().get() != nullptr) {
    throw InvalidError("the engine has already been started: call init() first, or shutdown()");
  }
  data::detail::typed([&] { start(options); });
}

bool is_initialized() {
  const std::scoped_lock lock(jobs().mutex);
  return jobs().get() != nullptr;
}

void shutdown() {
  if (data::detail::is_worker_thread()) {
    throw InvalidError("shutdown() cannot be called by a function that the engine runs");
  }
  std::unique_ptr<Job> ending;  // after the lock, which the functions that it waits for may need
  const std::scoped_lock lock(jobs().mutex);
  if (jobs().get() != nullptr) ending = std::move(jobs().current);
}

std::shared_ptr<Session> data::detail::current_session() {
  const std::scoped_lock lock(jobs().mutex);
  if (jobs().get() == nullptr) {
    if (is_worker_thread()) throw engine_stopped();
    start({});
  }
  return jobs().current->session;
}

void data::detail::warn(const std::string& text) {
  std::unique_lock lock(jobs().mutex);
  const auto listener = jobs().get() != nullptr ? jobs().current->on_warning : nullptr;
  lock.unlock();
  if (listener) return listener(text);
  std::fprintf(stderr, "Headrace: %s\n", text.c_str());
}

void data::detail::stop_at_exit() {
  constexpr int kMostHandlers = 256;
  static std::atomic<int> handlers = 0;
  if (handlers < kMostHandlers && std::atexit(stop_everything) == 0) ++handlers;
}

void data::detail::give_way_to_exit() {
  const std::thread::id exiting = exiting_thread;
  if (exiting == std::thread::id() || exiting == std::this_thread::get_id() || is_worker_thread()) {
    return;
  }
  std::this_thread::sleep_for(std::chrono::seconds(2));  // not for ever: a destructor may join it
}

}  // namespace headrace
