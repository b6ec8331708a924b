#include "engine/runner.h"

#include <arrow/table.h>

#include <chrono>
#include <thread>

#include "block/ipc.h"
#include "block/rebatcher.h"
#include "engine/session.h"
#include "engine/task_run.h"
#include "memory/private_views.h"
#include "memory/recycling_pool.h"
#include "ops/operator.h"
#include "os/machine.h"
#include "os/wire.h"

namespace headrace {
namespace {

/// A worker that has had nothing to do for this long gives back the pages that it kept.
constexpr std::chrono::milliseconds kKeepPagesFor{1000};

/// A smaller input is copied within the cache, which costs less than mapping it.
constexpr int64_t kSmallestPrivateView = 16 << 20;
/// About how many pages are copied in the time of one fault.
constexpr int64_t kPagesCopiedPerFault = 4;

thread_local int64_t current_bundle = 0;

class Runner {
 public:
  Runner(Fd socket, UdfHost* host)
      : session_(std::make_shared<Session>(std::move(socket))), host_(host) {}

  void serve() {
    while (std::optional<Frame> frame = next_order()) {
      const auto order = wire::decode<protocol::Order>(std::exchange(frame->bytes, {}));
      if (const auto* load = std::get_if<protocol::Load>(&order)) {
        open(*load);
      } else if (const auto* task = std::get_if<protocol::Run>(&order)) {
        const Session::Busy busy(*session_);
        session_->send(run(*task, frame->descriptors));
      } else if (const auto* unload = std::get_if<protocol::Unload>(&order)) {
        chain_.reset();
        source_.reset();
        views_.reset();
        segment_ = {};
        if (unload->exit) return;
      }
    }
  }

 private:
  std::optional<Frame> next_order() {
    if (activity_ && !chain_) {
      if (auto frame = session_->orders().receive(kKeepPagesFor)) return frame;
      activity_.reset();
      if (host_ != nullptr) trim_heap();
    }
    return session_->orders().receive();
  }

  /// A failure is kept for the segment's first task, so that it travels in order.
  void open(const protocol::Load& load) {
    problem_.reset();
    clock_ = StepClock(load.steps.size());
    const StepClock::Visit visit(clock_, StepClock::kSetUp);
    try {
      if (host_ != nullptr) host_->enter(load.environment, load.threads, load.gpus);
    } catch (const std::exception& error) {
      problem_ = protocol::Problem::of(error);
    }
    if (load.lanes > 1) raise_descriptor_limit();  // calls in flight tend to have a socket each
    build(load);
    for (int32_t lane = 1; lane < load.lanes; ++lane) add_lane(load);
  }

  void add_lane(const protocol::Load& load) {
    std::optional<Frame> frame = session_->orders().receive();
    if (!frame) return;
    auto lane = std::make_unique<Runner>(std::move(frame->descriptors.at(0)), host_);
    lane->problem_ = problem_;
    lane->clock_ = StepClock(load.steps.size());
    lane->build(load);
    // Not `start_thread`: a program that the user's function starts would inherit blocked signals.
    lanes_.emplace_back([host = host_, owned = std::move(lane)]() mutable {
      try {
        const std::unique_ptr<Runner> runner = std::move(owned);
        host->run_lane([&] { runner->serve(); });
      } catch (const std::exception&) {  // NOLINT(*-empty-catch): the engine sees the socket close
      }
    });
  }

  void build(const protocol::Load& load) {
    if (!activity_) activity_.emplace();
    segment_ = load;
    edits_inputs_ = false;
    if (problem_) return;
    try {
      if (load.source) source_ = open_source(*load.source, load.block_bytes);
      chain_ = std::make_unique<OperatorChain>(load.steps, host_, load.block_bytes, clock_);
    } catch (const std::exception& error) {
      problem_ = protocol::Problem::of(error);
    }
  }

  protocol::Done run(const protocol::Run& task, const std::vector<Fd>& descriptors) {
    std::vector<std::shared_ptr<const void>> pins;
    pins.reserve(task.inputs.size());
    for (const protocol::Location& input : task.inputs) pins.push_back(session_->pin(input));
    Room room{.fetched = task.fetched};
    if (task.room) {
      room.owner = session_->pin(*task.room);
      room.bytes = session_->arena().at({task.room->offset, task.room->size});
    }
    if (problem_) return {.problem = problem_};
    TaskRun run(*session_, segment_, *chain_, clock_, task.progress, task.from);
    if (source_) return run.read(*source_, task.descriptor, task.rows, room);
    if (segment_.derived) {
      std::vector<Shelved> given;
      given.reserve(pins.size());
      for (size_t i = 0; i < pins.size(); ++i) {
        given.emplace_back([&, i] { return session_->load(task.inputs[i], descriptors, pins[i]); });
      }
      return run.derive(wire::decode<protocol::DerivedTask>(task.descriptor), given);
    }
    current_bundle = task.descriptor.empty() ? 0 : wire::decode<int64_t>(task.descriptor);
    int64_t viewed = 0;
    protocol::Done done = run.transform([&] {
      Table view = private_view(task.inputs, descriptors, pins);
      if (!view) return join(task.inputs, descriptors, std::move(pins));
      viewed = byte_size(*view);
      return Block{std::move(view)};
    });
    if (viewed > 0) edits_inputs_ = views_->bytes_written() > viewed / kPagesCopiedPerFault;
    return done;
  }

  /// Spares a function the copy of one large input, until it turns out to write to many pages.
  Table private_view(const std::vector<protocol::Location>& inputs,
                     const std::vector<Fd>& descriptors,
                     const std::vector<std::shared_ptr<const void>>& pins) {
    if (host_ == nullptr || session_->parking() != nullptr || edits_inputs_ || inputs.size() != 1) {
      return nullptr;
    }
    const protocol::Location& input = inputs.front();
    if (input.on_disk || input.size < kSmallestPrivateView ||
        byte_size(*session_->load(input, descriptors, pins.front())) < kSmallestPrivateView) {
      return nullptr;
    }
    if (!views_) views_ = session_->arena().private_views();
    const std::shared_ptr<uint8_t> bytes = views_->lend({input.offset, input.size});
    if (!bytes) return nullptr;
    using Owners = std::pair<std::shared_ptr<const void>, std::shared_ptr<const void>>;
    const Table block = decode_block({bytes.get(), static_cast<size_t>(input.size)},
                                     std::make_shared<Owners>(pins.front(), bytes));
    return join_chunks(Rows{block, input.first, input.rows}.slice(), Strings::kJoin);
  }

  /// One input is a view of memory that may be read again. Several are copied into one batch.
  Block join(const std::vector<protocol::Location>& inputs, const std::vector<Fd>& descriptors,
             std::vector<std::shared_ptr<const void>> pins) {
    int64_t rows = 0;
    for (const protocol::Location& input : inputs) rows += input.rows;
    Rebatcher rebatcher(rows, Strings::kJoin, "the stage before " + segment_.name);
    Table batch;
    for (size_t i = 0; i < inputs.size(); ++i) {
      rebatcher.push(session_->load(inputs[i], descriptors, std::move(pins[i])));
      batch = rebatcher.next();
    }
    return {batch, inputs.size() > 1 || inputs.at(0).on_disk};
  }

  std::shared_ptr<Session> session_;
  UdfHost* host_;
  std::optional<PoolActivity> activity_;
  protocol::Load segment_;
  std::shared_ptr<PrivateViews> views_;
  bool edits_inputs_ = false;
  StepClock clock_;
  std::unique_ptr<Source> source_;
  std::unique_ptr<Operator> chain_;
  std::optional<protocol::Problem> problem_;
  std::vector<std::jthread> lanes_;
};

}  // namespace

int64_t bundle_number() { return current_bundle; }

void serve_tasks(Fd socket, UdfHost* host) { Runner(std::move(socket), host).serve(); }

}  // namespace headrace
