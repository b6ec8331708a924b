#include "engine/task_run.h"

#include <arrow/table.h>

#include <algorithm>

#include "block/digest.h"
#include "block/ipc.h"
#include "engine/derived_task.h"
#include "os/interrupt.h"
#include "os/wire.h"

namespace headrace {
namespace {

/// Unwinds an attempt. It is no Error, so that a source does not take it for one of its own.
struct Stop : std::exception {
  Stop() = default;
  Stop(const Error& error, bool retriable)
      : problem(protocol::Problem::of(error)), retriable(retriable) {}

  std::optional<protocol::Problem> problem;  // none if it has all its rows, or was cancelled
  bool retriable = false;
};

/// How a file that could not be read counts among the inputs.
constexpr int64_t kUnreadableRows = -1;

}  // namespace

TaskRun::TaskRun(Session& session, const protocol::Load& segment, Operator& chain, StepClock& clock,
                 Progress earlier, Waypoint from)
    : session_(session),
      segment_(segment),
      chain_(chain),
      clock_(clock),
      replay_(earlier, segment.name, std::ranges::all_of(segment.steps, keeps_places)),
      from_(std::move(from)) {}

protocol::Done TaskRun::read(const Source& source, const std::string& descriptor, int64_t rows,
                             const Room& room) {
  const auto on_block = [&](Block block) {
    const bool cut_short = block.table->num_rows() > rows;
    if (cut_short) block.table = block.table->Slice(0, rows);
    if (rows == 0) throw Stop();
    rows -= block.table->num_rows();
    whence_.ends_task = rows == 0;
    process(std::move(block));
    if (cut_short) throw Stop();
  };
  const auto on_unreadable = [&](const Error& error, const std::function<void()>& flush) {
    // The next attempt must find the same blocks, so none may be cut short before it.
    if (std::ranges::count(segment_.source->retried_errors, error.kind()) > 0 && may_retry()) {
      throw Stop(error, /*retriable=*/true);
    }
    flush();
    const bool tolerable = segment_.tolerant && is_unreadable(error);
    if (!tolerable || replay_.begin_input(kUnreadableRows)) {
      recover(error, /*retriable=*/false, tolerable, std::nullopt);
    }
  };
  return attempt(StepClock::kOrigin,
                 [&] { source.read(descriptor, room, on_block, on_unreadable); });
}

protocol::Done TaskRun::derive(const protocol::DerivedTask& task, std::span<const Shelved> given) {
  const UpstreamListener listener{[this](const std::string& text) {
                                    session_.send(protocol::FromUpstream{protocol::Notice{text}});
                                  },
                                  [this](protocol::InputStats latest) {
                                    session_.send(protocol::FromUpstream{std::move(latest)});
                                  }};
  const DerivedOutputs outputs{
      .emit = [this](Block block) { process(std::move(block)); },
      .emit_gathered =
          [this](const Schema& schema, std::span<const RowRef> rows) {
            process({gather(schema, rows, segment_.steps.empty() ? &fills_ : nullptr)});
            fills_.clear();
          },
      .mark =
          [this](std::vector<int64_t> notes, std::vector<Place> inputs) {
            whence_.origin = {.notes = std::move(notes), .inputs = std::move(inputs)};
            // Only the blocks after the first mark were counted in `from_`.
            if (std::exchange(next_block_, 0) > 0) from_.block = 0;
          }};
  return attempt(StepClock::kOrigin, [&] {
    const Interruptible cancelled([this] { take_orders_that_arrived(); });
    run_derived(session_.welcome(), segment_, task, given, from_, listener, outputs);
  });
}

protocol::Done TaskRun::transform(const std::function<Block()>& load) {
  whence_.ends_task = true;
  return attempt(StepClock::kHandOver, [&] { process(load()); });
}

protocol::Done TaskRun::attempt(StepClock::Part part, const std::function<void()>& work) {
  protocol::Done done;
  try {
    const StepClock::Visit visit(clock_, part);
    work();
    replay_.end_task();
  } catch (const Stop& stop) {
    done = {.problem = stop.problem, .retriable = stop.retriable};
  } catch (const std::exception& error) {
    done.problem = protocol::Problem::of(error);
  }
  done.progress = replay_.progress();
  done.seconds = clock_.take();
  if (empty_schema_ && !emitted_ && !done.problem) {
    done.empty_schema = encode_schema(*empty_schema_);
  }
  return done;
}

void TaskRun::process(Block block) {
  const int64_t rows = block.table->num_rows();
  try {
    take_orders_that_arrived();
    whence_.origin.block = next_block_++;
    if (whence_.origin.block < from_.block || !replay_.begin_input(rows)) return;
    chain_.process(std::move(block), [this](const Block& made) { emit(made); });
    if (!replay_.in_input()) return;
    replay_.end_input();
    session_.send(protocol::Advanced{replay_.progress()});
  } catch (const Error& error) {
    recover(error, dynamic_cast<const RetriableError*>(&error) != nullptr,
            segment_.tolerant && error.kind() == ErrorKind::kUser && replay_.in_input(), rows);
  }
}

bool TaskRun::may_retry() const {
  return allows_retry(segment_.retries, replay_.progress().failures + 1);
}

void TaskRun::recover(const Error& error, bool retriable, bool tolerable,
                      std::optional<int64_t> rows) {
  if (!tolerable || (retriable && may_retry())) throw Stop(error, retriable);
  const int64_t delivered = replay_.progress().rows;
  replay_.give_up_input();
  session_.send(
      protocol::Skipped{protocol::Problem::of(error), rows, replay_.progress(), delivered});
}

void TaskRun::emit(const Block& made) {
  const Table& table = made.table;
  const StepClock::Visit visit(clock_, StepClock::kHandOver);
  take_orders_that_arrived();
  if (table->num_rows() == 0) {
    if (!empty_schema_ && table->num_columns() > 0) empty_schema_ = table->schema();
    return;
  }
  emitted_ = true;
  const bool ends_input = chain_.emits_last();
  const uint64_t digest = replay_.needs_digest(ends_input) ? sample_digest(*table) : 0;
  const int64_t repeated = replay_.add_output(table->num_rows(), digest);
  const Rows fresh{table, repeated, table->num_rows() - repeated};
  if (fresh.count == 0) return;
  // In the block's own message, so that no death can come between the two.
  if (ends_input) replay_.end_input();
  const Table rows = fresh.slice();
  const EncodedBlock block(*rows);
  if (grant_.size < block.size()) wait_for_grant(block.size());
  store({rows, made.writable}, block);
  whence_.ends_input = ends_input;
  const bool is_last =
      ends_input && whence_.ends_task;  // then Done follows at once, with the times
  session_.send(protocol::Output{fresh.count, block.size(), replay_.progress(), whence_,
                                 is_last ? std::vector<double>() : clock_.take()});
  grant_ = {};
}

void TaskRun::store(const Block& made, const EncodedBlock& encoded) {
  if (Parking* parking = session_.parking()) {
    // A derivation may leave buffers that only a copy fills.
    const bool is_free = made.writable && !segment_.derived;
    if (is_free && parking->park(grant_.offset, made.table, encoded.size())) return;
    if (parking->park_copy(grant_.offset, encoded, fills_)) return;
  }
  encoded.copy_to(session_.arena().for_writing({grant_.offset, encoded.size()}), fills_);
}

void TaskRun::wait_for_grant(int64_t bytes) {
  const StepClock::Visit visit(clock_, StepClock::kWaiting);
  session_.send(protocol::Need{bytes});
  while (grant_.size < bytes) take_order(session_.orders().receive());
}

void TaskRun::take_orders_that_arrived() {
  while (const auto frame = session_.orders().try_receive()) take_order(frame);
  if (session_.orders().ended()) throw Stop();
}

void TaskRun::take_order(const std::optional<Frame>& frame) {
  if (!frame) throw Stop();
  const auto order = wire::decode<protocol::Order>(frame->bytes);
  if (std::holds_alternative<protocol::Cancelled>(order)) throw Stop();
  grant_ = std::get<protocol::Granted>(order);
}

}  // namespace headrace
