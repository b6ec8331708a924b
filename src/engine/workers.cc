#include "engine/workers.h"

#include <algorithm>
#include <array>
#include <numeric>

#include "engine/runner.h"
#include "ops/step_clock.h"
#include "os/machine.h"
#include "os/socket.h"

namespace headrace {
namespace {

using Clock = std::chrono::steady_clock;

/// How long a process may go on with a cancelled task, or take to exit.
constexpr std::chrono::seconds kGrace{2};
constexpr size_t kSparePerCore = 2;

}  // namespace

struct Workers::Process {
  explicit Process(Child launched) : child(std::move(launched)) {}

  Child child;
  std::optional<EventLoop::Watch> exit_watch;
  std::vector<Worker*> lanes;
  int32_t tasks = 0;
  std::unique_ptr<Gpus::Share> gpus;
};

struct Workers::Worker {
  // Destroyed last: by then the thread has seen its socket close.
  std::jthread thread;
  std::shared_ptr<Process> process;
  std::unique_ptr<Peer> peer;
  bool connected = true;

  std::optional<SegmentKey> segment;
  bool stateful = false;
  std::optional<sched::TaskId> task;  // not set for one that was cancelled
  Feed::Task source;
  Progress progress;
  /// It may write here until it reports otherwise, even after its task is cancelled.
  std::shared_ptr<const Extent> grant;

  bool is_new = true;
  std::optional<Clock::time_point> first_asked;  // until it has reported any time

  /// Passes on a report's times. A new worker's own clock knows nothing of how long it took to
  /// start.
  void report_times(sched::TaskId of, std::span<const double> seconds, const Listener& listener) {
    if (seconds.empty()) return;
    listener.worked(of, seconds);
    const auto asked = std::exchange(first_asked, std::nullopt);
    if (!asked) return;
    const std::chrono::duration<double> all = Clock::now() - *asked;
    std::array<double, StepClock::kSetUp + 1> start{};
    start.back() = std::max(all.count() - std::reduce(seconds.begin(), seconds.end()), 0.0);
    listener.worked(of, start);
  }

  // These are set only if there is a timeline.
  std::optional<Timeline::Track> track;
  std::string stage;
  std::optional<std::pair<sched::TaskId, Clock::time_point>> began;
  std::optional<Clock::time_point> waiting_since;
};

Workers::Workers(EventLoop& loop, Storage& storage, const protocol::Welcome& welcome, Means means,
                 sched::Scheduler& scheduler, Listener listener)
    : loop_(loop),
      storage_(storage),
      welcome_(welcome),
      means_(means),
      scheduler_(scheduler),
      listener_(std::move(listener)) {}

Workers::~Workers() = default;

void Workers::open(sched::PipelineId pipeline, const std::shared_ptr<const PhysicalPlan>& plan) {
  for (int32_t index = 0; index < std::ssize(plan->segments); ++index) {
    Crew& crew = crews_[{pipeline, index}] = {.plan = plan};
    try {
      for (int32_t hired = 0; hired < plan->segments[index].concurrency.at_start; ++hired) {
        hire({pipeline, index}, crew);
      }
    } catch (const Error&) {  // NOLINT(*-empty-catch): a task that lacks a worker will report it
    }
  }
}

std::unique_ptr<Workers::Worker> Workers::connect(Fd socket) {
  auto owned = std::make_unique<Worker>();
  Worker& worker = *owned;
  worker.peer = std::make_unique<Peer>(loop_, std::move(socket), welcome_, storage_.file(),
                                       [this, &worker] { on_readable(worker); });
  if (means_.timeline != nullptr) worker.track.emplace(*means_.timeline, "worker");
  return owned;
}

Workers::Worker& Workers::start_thread_worker() {
  auto [ours, theirs] = socket_pair();
  std::unique_ptr<Worker> owned = connect(std::move(ours));
  Worker& worker = *owned;
  worker.thread = start_thread("headrace-worker", [end = std::make_shared<Fd>(std::move(theirs)),
                                                   host = means_.host] {
    try {
      serve_tasks(std::move(*end), host);
    } catch (const std::exception&) {  // NOLINT(*-empty-catch): the engine sees the socket close
    }
  });
  all_.emplace(&worker, std::move(owned));
  return worker;
}

/// Returns the first lane. `far_ends` gets the sockets that the process needs for the others.
Workers::Worker& Workers::start_process(const std::string& launch, int32_t lanes,
                                        std::vector<Fd>& far_ends) {
  if (means_.launcher == nullptr)
    throw Error(ErrorKind::kEngine, "this engine cannot start processes");
  if (lanes > 1) raise_descriptor_limit();
  // The first lane comes last, so that a lack of descriptors does not start a process in vain.
  std::vector<std::unique_ptr<Worker>> made(1);
  while (std::ssize(made) < lanes) {
    auto [ours, theirs] = socket_pair();
    made.push_back(connect(std::move(ours)));
    far_ends.push_back(std::move(theirs));
  }
  const auto process = std::make_shared<Process>(means_.launcher->launch(launch));
  process->exit_watch.emplace(loop_, process->child.exit_fd().get(),
                              [this, &watched = *process] { on_exit(watched); });
  made.front() = connect(process->child.take_channel());
  for (std::unique_ptr<Worker>& lane : made) {
    lane->process = process;
    process->lanes.push_back(lane.get());
    all_.emplace(process->lanes.back(), std::move(lane));
  }
  return *process->lanes.front();
}

void Workers::hire(SegmentKey key, Crew& crew) {
  const PhysicalPlan& plan = *crew.plan;
  const SegmentPlan& segment = plan.segments[key.second];
  const Concurrency& asked = segment.concurrency;
  protocol::Load load{.name = segment.name,
                      .steps = segment.steps,
                      .block_bytes = plan.block_bytes,
                      .threads = asked.most > 0 ? std::max(welcome_.cores / asked.most, 1) : 1,
                      .lanes = asked.lanes,
                      .retries = asked.retries,
                      .tolerant = plan.most_skips != 0};
  if (segment.in_process) load.environment = plan.environment;
  if (const auto* source = std::get_if<SourceSpec>(&plan.origin.input); source && key.second == 0) {
    load.source = for_readers(*source);
  }
  if (const auto* derived = std::get_if<DerivedInput>(&plan.origin.input);
      derived && key.second == 0) {
    load.derived = *derived;
  }
  std::unique_ptr<Gpus::Share> gpus;
  if (asked.gpus > 0) {
    gpus = means_.gpus->take(asked.gpus, segment.name);
    load.gpus = gpus->devices();
    if (!gpus->warning().empty()) warning_ = {key.first, gpus->warning()};
  }

  const bool in_process = segment.in_process && means_.host == nullptr;
  std::vector<Worker*>& spare = in_process ? spare_processes_ : spare_threads_;
  std::vector<Fd> far_ends;
  Worker* first = nullptr;
  // A stateful function gets a new process, in which it may still choose devices and libraries.
  if (!spare.empty() && !segment.stateful) {
    first = spare.back();
    spare.pop_back();
  } else if (in_process) {
    first = &start_process(plan.launch, asked.lanes, far_ends);
    first->process->gpus = std::move(gpus);
  } else {
    first = &start_thread_worker();
  }
  for (Worker* worker : first->process ? first->process->lanes : std::vector{first}) {
    worker->segment = key;
    worker->stateful = segment.stateful;
    crew.idle.push_back(worker);
  }
  first->peer->send(protocol::Order{std::move(load)});
  for (Fd& end : far_ends) {
    std::vector<Fd> descriptors;
    descriptors.push_back(std::move(end));
    first->peer->send(protocol::Order{protocol::Lane{}}, std::move(descriptors));
  }
}

void Workers::run(sched::TaskId task, Feed::Task source, const std::vector<sched::Piece>& inputs,
                  const Progress& progress) {
  const SegmentKey key{task.pipeline, task.segment};
  Crew& crew = crews_.at(key);
  if (crew.idle.empty()) hire(key, crew);
  const auto least_busy = std::ranges::min_element(
      crew.idle, {}, [](const Worker* idle) { return idle->process ? idle->process->tasks : 0; });
  Worker& worker = **least_busy;
  protocol::Run order{.descriptor = source.descriptor,
                      .rows = source.rows,
                      .fetched = source.fetched,
                      .progress = progress,
                      .from = source.from};
  std::vector<Fd> descriptors;
  for (const Placed& stored : source.stored) {
    order.inputs.push_back(worker.peer->lend(stored, descriptors));
    if (descriptors.size() > 1) descriptors.pop_back();
  }
  if (source.room) order.room = worker.peer->lend(*source.room, descriptors);
  for (const sched::Piece& piece : inputs) {
    order.inputs.push_back(worker.peer->lend(Placed::of(piece), descriptors));
  }
  worker.peer->send(protocol::Order{std::move(order)}, std::move(descriptors));
  crew.idle.erase(least_busy);
  if (worker.process) ++worker.process->tasks;
  worker.task = task;
  worker.source = std::move(source);
  worker.progress = progress;
  running_[task] = &worker;
  if (std::exchange(worker.is_new, false)) worker.first_asked = Clock::now();
  if (!worker.track) return;
  worker.stage = crew.plan->segments[task.segment].name;
  worker.began = {task, Clock::now()};
}

void Workers::grant(sched::TaskId task, std::shared_ptr<const Extent> extent) {
  const auto found = running_.find(task);
  if (found == running_.end()) return;
  const Range range = extent->range();
  storage_.note_grant(range.size);
  Worker& worker = *found->second;
  record_wait(worker);
  worker.grant = std::move(extent);
  worker.peer->send(protocol::Order{protocol::Granted{range.offset, range.size}});
}

void Workers::cancel(sched::TaskId task) {
  auto entry = running_.extract(task);
  if (!entry) return;
  Worker& worker = *entry.mapped();
  worker.task.reset();
  worker.first_asked.reset();
  worker.source = {};
  worker.peer->send(protocol::Order{protocol::Cancelled{}});
  if (worker.process) await_end(worker);
}

void Workers::retire(sched::PipelineId pipeline, int32_t segment) {
  if (auto crew = crews_.extract({pipeline, segment})) {
    for (Worker* worker : crew.mapped().idle) dismiss(*worker);
  }
}

void Workers::dismiss(Worker& worker) {
  std::vector<Worker*>& spare = worker.process ? spare_processes_ : spare_threads_;
  const bool exit = worker.stateful || spare.size() >= kSparePerCore * welcome_.cores;
  worker.segment.reset();
  worker.peer->send(protocol::Order{protocol::Unload{exit}});
  if (!exit) {
    spare.push_back(&worker);
  } else if (worker.process) {
    await_end(worker);
  }
}

void Workers::await_end(Worker& worker) {
  deadlines_[&worker] = Clock::now() + kGrace;
  worker.process->gpus.reset();  // now, so that the next pass finds them free
}

bool Workers::enforce_deadlines() {
  std::erase_if(deadlines_, [&](const auto& entry) {
    if (entry.second > Clock::now()) return false;
    entry.first->segment.reset();  // whatever it still reports, it is not used again
    entry.first->process->child.kill();
    return true;
  });
  return !deadlines_.empty();
}

void Workers::on_readable(Worker& worker) {
  if (worker.peer->receive([&](const auto& report, const auto&) { on_report(worker, report); })) {
    return;
  }
  if (!worker.process) {
    remove(worker);
    return;
  }
  // A process keeps its pages until it is known to be dead, and only then is its status known.
  worker.connected = false;
  worker.peer->mute();
  for (Worker* lane : worker.process->lanes) withdraw(*lane);
  worker.process->gpus.reset();  // for the process that replaces it
  deadlines_.try_emplace(&worker, Clock::now() + kGrace);
}

void Workers::on_report(Worker& worker, const protocol::Request& report) {
  if (const auto* need = std::get_if<protocol::Need>(&report)) {
    // Having asked, it will not use a smaller grant.
    if (worker.grant && worker.grant->range().size < need->bytes) worker.grant.reset();
    if (worker.began && !worker.grant) worker.waiting_since = Clock::now();
    if (worker.task) scheduler_.need(*worker.task, need->bytes);
  } else if (const auto* output = std::get_if<protocol::Output>(&report)) {
    worker.grant.reset();
    worker.progress = output->progress;
    if (!worker.task) return;
    const sched::TaskId task = *worker.task;
    worker.report_times(task, output->seconds, listener_);
    scheduler_.output(task, output->rows, output->bytes, output->whence);
  } else if (const auto* advanced = std::get_if<protocol::Advanced>(&report)) {
    worker.progress = advanced->progress;
  } else if (const auto* skipped = std::get_if<protocol::Skipped>(&report)) {
    worker.progress = skipped->progress;
    if (worker.task) listener_.skipped(*worker.task, *skipped);
  } else if (const auto* upstream = std::get_if<protocol::FromUpstream>(&report)) {
    if (worker.task) listener_.upstream(*worker.task, *upstream);
  } else {
    const auto& done = std::get<protocol::Done>(report);
    worker.grant.reset();
    if (worker.process) --worker.process->tasks;
    record_task(worker);
    if (const auto task = std::exchange(worker.task, std::nullopt)) {
      running_.erase(*task);
      worker.report_times(*task, done.seconds, listener_);
      listener_.done(*task, done, std::exchange(worker.source, {}));
    }
    if (!worker.segment) return;
    deadlines_.erase(&worker);
    if (const auto crew = crews_.find(*worker.segment); crew != crews_.end()) {
      crew->second.idle.push_back(&worker);
    } else {
      dismiss(worker);
    }
  }
}

void Workers::record_wait(Worker& worker) {
  const auto since = std::exchange(worker.waiting_since, std::nullopt);
  if (since && worker.track) worker.track->add("wait", "waiting for room", *since, Clock::now());
}

void Workers::record_task(Worker& worker) {
  const auto began = std::exchange(worker.began, std::nullopt);
  if (!began || !worker.track) return;
  record_wait(worker);
  const auto [task, start] = *began;
  worker.track->add("task", worker.stage, start, Clock::now(),
                    JsonObject().put("pass", task.pipeline).put("task", task.index));
}

void Workers::withdraw(Worker& worker) {
  std::erase(spare_processes_, &worker);
  std::erase(spare_threads_, &worker);
  if (!worker.segment) return;
  if (const auto crew = crews_.find(*worker.segment); crew != crews_.end()) {
    std::erase(crew->second.idle, &worker);
  }
}

void Workers::on_exit(Process& process) {
  const auto has_last_words = [](Worker* lane) {
    return lane->connected && lane->peer->has_input();
  };
  if (std::ranges::any_of(process.lanes, has_last_words)) return;
  for (Worker* lane : std::exchange(process.lanes, {})) remove(*lane);
}

void Workers::remove(Worker& worker) {
  withdraw(worker);
  record_task(worker);
  deadlines_.erase(&worker);
  if (worker.task) {
    const sched::TaskId task = *worker.task;
    running_.erase(task);
    std::string message = "a worker died";
    if (const auto crew = crews_.find({task.pipeline, task.segment}); crew != crews_.end()) {
      message = "a worker of " + crew->second.plan->segments[task.segment].name + " died";
    }
    if (worker.process) message += " with " + worker.process->child.wait();
    const protocol::Done died{.problem = protocol::Problem{ErrorKind::kWorkerDied, message},
                              .retriable = true,
                              .progress = worker.progress};
    listener_.done(task, died, std::move(worker.source));
  }
  all_.erase(&worker);
}

std::string Workers::descriptor_of(sched::TaskId task) const {
  const auto found = running_.find(task);
  return found == running_.end() ? std::string() : found->second->source.descriptor;
}

}  // namespace headrace
