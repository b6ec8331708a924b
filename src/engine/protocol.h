#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <tuple>
#include <variant>
#include <vector>

#include "engine/replay.h"
#include "headrace/error.h"
#include "plan/plan.h"
#include "position/position.h"
#include "sched/trail.h"
#include "stats/stats.h"
#include "stats/tally.h"

// The messages between the engine and the other processes and threads of its machine.
//
// Each connection opens with a Welcome. All that a client says then goes over that one connection,
// in order, and its end releases everything that the client held. The engine answers calls on the
// same connection, sends each stream's events on a socket of the stream's own, and gives a worker
// its orders on the worker's connection.

namespace headrace::protocol {

inline constexpr uint32_t kVersion = 8;

/// Set in the handle of a split or a store that a cluster holds, not this engine.
inline constexpr uint64_t kClusterHandle = uint64_t{1} << 62U;

template <class... Handlers>
struct Overloaded : Handlers... {
  using Handlers::operator()...;
};
template <class... Handlers>
Overloaded(Handlers...) -> Overloaded<Handlers...>;

/// Carries the arena's descriptor.
struct Welcome {
  uint32_t version = kVersion;
  std::string address;
  std::string secret;
  int32_t cores = 0;
  int64_t budget = 0;
  int32_t gpus = 0;
  std::string spill_folder;
  static auto fields(auto& s) {
    return std::tie(s.version, s.address, s.secret, s.cores, s.budget, s.gpus, s.spill_folder);
  }
};

/// Rows of an encoded block, which stay valid until the receiver sends Unpin.
struct Location {
  uint64_t pin = 0;
  bool on_disk = false;  ///< Then the message carries the file's descriptor.
  int64_t offset = 0;
  int64_t size = 0;
  int64_t first = 0;
  int64_t rows = 0;
  static auto fields(auto& s) {
    return std::tie(s.pin, s.on_disk, s.offset, s.size, s.first, s.rows);
  }
};

struct Problem {
  ErrorKind kind = ErrorKind::kEngine;
  std::string message;
  std::string detail;
  static auto fields(auto& s) { return std::tie(s.kind, s.message, s.detail); }

  static Problem of(const std::exception& error) {
    const auto* ours = dynamic_cast<const Error*>(&error);
    return ours != nullptr ? Problem{ours->kind(), ours->what(), ours->detail()}
                           : Problem{ErrorKind::kEngine, error.what(), {}};
  }
  [[nodiscard]] Error error() const { return {kind, message, detail}; }
  /// As the scheduler passes it on.
  [[nodiscard]] std::shared_ptr<const Error> failure() const {
    return std::make_shared<Error>(error());
  }
};

/// A stream's page of the arena. A counter there costs no message for each batch, and is exact even
/// if the consumer dies. Both sides use it through std::atomic_ref.
struct StreamCell {
  int64_t rows_taken;  ///< Written by the consumer.
  int64_t bytes_held;  ///< Likewise: the size of its buffers for joining and shuffling rows.
  int64_t superseded;  ///< Set by the engine when the rank starts another epoch.
  Tally tally;
};

// ---- From a client, with no answer

struct Unpin {
  uint64_t pin = 0;
  static auto fields(auto& s) { return std::tie(s.pin); }
};
/// Starts a rank's next epoch. Carries the socket for its events.
struct OpenStream {
  uint64_t stream = 0;  ///< Chosen by the client.
  uint64_t split = 0;
  int32_t rank = 0;
  int64_t batch_rows = 0;
  int64_t prefetch = 0;
  uint64_t store = 0;  ///< If not 0, a cluster's store that gets the rows instead, where they lie.
  bool is_inner = false;  ///< It feeds a derived origin, and so is part of another pass.
  static auto fields(auto& s) {
    return std::tie(s.stream, s.split, s.rank, s.batch_rows, s.prefetch, s.store, s.is_inner);
  }
};
struct Signal {
  enum class What : uint8_t {
    kTook,     ///< The stream's cell has passed the end of a slice.
    kExplain,  ///< Asks for a Notice of what the stream waits for.
    kLeave,    ///< Asks for Closed.
    kReport,   ///< Only from a node to its coordinator: asks for the Stats so far.
  };
  uint64_t stream = 0;
  What what = What::kTook;
  static auto fields(auto& s) { return std::tie(s.stream, s.what); }
};
/// Keeps all that the client has pinned until the socket that it carries is closed.
struct Forking {
  static auto fields(auto& /*s*/) { return std::tie(); }
};
struct Drop {
  uint64_t handle = 0;
  static auto fields(auto& s) { return std::tie(s.handle); }
};

// ---- Calls from a client. Any may be answered with a Problem.

/// Answered with Held.
struct CreateSplit {
  PhysicalPlan plan;
  Dealing dealing;
  Outset outset;
  std::optional<Spread> spread;  ///< Set if it is the cluster's.
  static auto fields(auto& s) { return std::tie(s.plan, s.dealing, s.outset, s.spread); }
};
/// Makes a split of another's plan, for one consumer. Answered with Held.
struct CopySplit {
  uint64_t split = 0;
  Epoch epoch;
  std::optional<int64_t> row_limit;
  std::optional<TaskOrder> order;
  Place from;
  static auto fields(auto& s) { return std::tie(s.split, s.epoch, s.row_limit, s.order, s.from); }
};
/// Finds or makes a split like another, in which a rank goes on from a position. Answered with
/// Held.
struct Restore {
  uint64_t split = 0;
  Position position;
  static auto fields(auto& s) { return std::tie(s.split, s.position); }
};
/// Asks where a rank's next epoch will start. Answered with the Position.
struct QueryStart {
  uint64_t split = 0;
  int32_t rank = 0;
  static auto fields(auto& s) { return std::tie(s.split, s.rank); }
};
/// Answered with the PhysicalPlan.
struct QueryPlan {
  uint64_t split = 0;
  static auto fields(auto& s) { return std::tie(s.split); }
};
/// Answered with Held.
struct CreateStore {
  static auto fields(auto& /*s*/) { return std::tie(); }
};
/// Keeps a split or a store until Drop, or until the engine stops. Answered with Held.
struct Hold {
  uint64_t handle = 0;
  bool for_ever = false;
  static auto fields(auto& s) { return std::tie(s.handle, s.for_ever); }
};
/// Adds pinned rows to a store where they lie, if the cache has room. Answered with Kept.
struct Keep {
  uint64_t store = 0;
  uint64_t pin = 0;
  static auto fields(auto& s) { return std::tie(s.store, s.pin); }
};
/// Adds a block to a store. Answered with the Location at which to write it.
struct Append {
  enum class Where : uint8_t {
    kMemory,  ///< Off the budget.
    kDisk,
    kCache,  ///< In the cache's share of the budget, or on disk if that is full.
  };
  uint64_t store = 0;
  int64_t size = 0;
  int64_t rows = 0;
  Where where = Where::kMemory;
  static auto fields(auto& s) { return std::tie(s.store, s.size, s.rows, s.where); }
};
/// Makes a store of some of another's rows, without a copy. Answered with Sliced.
struct SliceStore {
  uint64_t store = 0;
  int64_t first = 0;
  int64_t rows = 0;
  static auto fields(auto& s) { return std::tie(s.store, s.first, s.rows); }
};
/// Asks for room that lasts as long as its pin, as for Where::kCache. Answered with its Location.
struct Shelve {
  int64_t size = 0;
  int64_t rows = 0;
  static auto fields(auto& s) { return std::tie(s.size, s.rows); }
};
/// Asks how far a stream's pass has come. Answered at once with Stats, which a cluster's node has
/// from the call before.
struct QueryPass {
  uint64_t stream = 0;
  static auto fields(auto& s) { return std::tie(s.stream); }
};
/// Gives a handle to a split's latest Stats, which does not keep the split. Answered with Held.
struct HoldStats {
  uint64_t split = 0;
  static auto fields(auto& s) { return std::tie(s.split); }
};
/// Answered with those Stats.
struct QueryStats {
  uint64_t handle = 0;
  static auto fields(auto& s) { return std::tie(s.handle); }
};
/// Answered with MemoryStats.
struct QueryMemory {
  static auto fields(auto& /*s*/) { return std::tie(); }
};

/// Makes a store of the cluster's: with the blocks of one of this engine's, or for 0 with none.
/// Answered with Held.
struct ShareStore {
  uint64_t store = 0;
  static auto fields(auto& s) { return std::tie(s.store); }
};
/// Asks what a stream has put in a cluster's store. Answered with Filled.
struct QueryStore {
  uint64_t store = 0;
  static auto fields(auto& s) { return std::tie(s.store); }
};
/// Answered with Capacity.
struct QueryCluster {
  static auto fields(auto& /*s*/) { return std::tie(); }
};

struct Filled {
  StoredInput input;
  uint64_t digest = 0;  ///< As StoreWriter's.
  static auto fields(auto& s) { return std::tie(s.input, s.digest); }
};
struct Capacity {
  int32_t cores = 0;
  int32_t gpus = 0;
  int32_t node_cores = 0;  ///< These two are those of the node with the most cores.
  int64_t node_budget = 0;
  static auto fields(auto& s) { return std::tie(s.cores, s.gpus, s.node_cores, s.node_budget); }
};
struct Held {
  uint64_t handle = 0;
  static auto fields(auto& s) { return std::tie(s.handle); }
};
struct Kept {
  bool kept = false;
  static auto fields(auto& s) { return std::tie(s.kept); }
};
struct Sliced {
  Held held;
  int64_t blocks = 0;
  static auto fields(auto& s) { return std::tie(s.held, s.blocks); }
};
using Answer = std::variant<Problem, Held, Kept, Sliced, Location, MemoryStats, Position,
                            PhysicalPlan, Filled, Capacity, Stats>;

// ---- A stream's events

struct Opened {
  Location cell;
  std::string origin;  ///< The name of the last stage.
  Position start;
  static auto fields(auto& s) { return std::tie(s.cell, s.origin, s.start); }
};
struct Delivered {
  Location location;
  Dealt dealt;
  static auto fields(auto& s) { return std::tie(s.location, s.dealt); }
};
struct Notice {
  std::string text;
  static auto fields(auto& s) { return std::tie(s.text); }
};
struct Ended {
  std::optional<Problem> problem;
  std::optional<std::string> empty_schema;  ///< That of a block with no rows, if there was one.
  static auto fields(auto& s) { return std::tie(s.problem, s.empty_schema); }
};
/// The last event.
struct Closed {
  Stats stats;
  static auto fields(auto& s) { return std::tie(s.stats); }
};
using StreamEvent = std::variant<Opened, Delivered, Notice, Ended, Closed>;

// ---- Orders to a worker. It has one task at a time on each connection, and ends each with Done.

struct Load {
  std::string name;
  std::optional<SourceSpec> source;
  std::vector<Step> steps;
  int64_t block_bytes = 0;
  std::string environment;
  int32_t threads = 1;
  std::vector<std::string> gpus;
  int32_t lanes = 1;  ///< A Lane follows at once for each but the first, which is this connection.
  int32_t retries = 0;
  bool tolerant = false;                ///< It reports an input that fails as Skipped, and goes on.
  std::optional<DerivedInput> derived;  ///< Then a task's descriptor is a DerivedTask.
  static auto fields(auto& s) {
    return std::tie(s.name, s.source, s.steps, s.block_bytes, s.environment, s.threads, s.gpus,
                    s.lanes, s.retries, s.tolerant, s.derived);
  }
};
struct DerivedTask {
  /// Its inputs come with the task, instead of from splits.
  struct Given {
    std::optional<std::string> schema;  ///< They are widened to it.
    int64_t first_row = 0;
    bool last_is_apart = false;  ///< The last block is the derivation's second input.
    int64_t bytes = 0;
    static auto fields(auto& s) {
      return std::tie(s.schema, s.first_row, s.last_is_apart, s.bytes);
    }
  };

  Epoch epoch;
  std::optional<Given> given;
  static auto fields(auto& s) { return std::tie(s.epoch, s.given); }
};
/// Carries another connection, to be served by a thread of its own with the same functions.
struct Lane {
  static auto fields(auto& /*s*/) { return std::tie(); }
};
/// Reads `rows` rows of the source's task, or the inputs as one batch, whose descriptor is then
/// empty or the number of a bundle. One file holds all the inputs that are on disk.
struct Run {
  std::string descriptor;
  int64_t rows = 0;
  std::vector<Location> inputs;
  std::optional<Location> room;  ///< For the source's remote bytes.
  bool fetched = false;
  Progress progress;  ///< That of earlier attempts.
  Waypoint from;      ///< The origin's blocks before it are passed over.
  static auto fields(auto& s) {
    return std::tie(s.descriptor, s.rows, s.inputs, s.room, s.fetched, s.progress, s.from);
  }
};
/// Room for the current task's next block. One that arrives between tasks is void.
struct Granted {
  int64_t offset = 0;
  int64_t size = 0;
  static auto fields(auto& s) { return std::tie(s.offset, s.size); }
};
struct Cancelled {
  static auto fields(auto& /*s*/) { return std::tie(); }
};
struct Unload {
  bool exit = false;
  static auto fields(auto& s) { return std::tie(s.exit); }
};
using Order = std::variant<Load, Lane, Run, Granted, Cancelled, Unload>;

// ---- From a worker

struct Need {
  int64_t bytes = 0;
  static auto fields(auto& s) { return std::tie(s.bytes); }
};
struct Output {
  int64_t rows = 0;
  int64_t bytes = 0;
  Progress progress;
  sched::Whence whence;
  std::vector<double> seconds;  ///< For each part of its StepClock, since it last said.
  static auto fields(auto& s) { return std::tie(s.rows, s.bytes, s.progress, s.whence, s.seconds); }
};
/// An input has ended without an Output that said so.
struct Advanced {
  Progress progress;
  static auto fields(auto& s) { return std::tie(s.progress); }
};
/// What was left of an input or a file is given up.
struct Skipped {
  Problem problem;
  std::optional<int64_t> rows;  ///< Those of the input. Not set for a file.
  Progress progress;
  int64_t delivered = 0;  ///< The rows that the input gave before its error.
  static auto fields(auto& s) { return std::tie(s.problem, s.rows, s.progress, s.delivered); }
};
/// The latest on a pass over one of a derived origin's inputs.
struct InputStats {
  int64_t input = 0;
  Stats stats;
  static auto fields(auto& s) { return std::tie(s.input, s.stats); }
};
/// From a derived origin's task, about the passes over its inputs.
struct FromUpstream {
  std::variant<Notice, InputStats> event;
  static auto fields(auto& s) { return std::tie(s.event); }
};
struct Done {
  std::optional<Problem> problem;
  bool retriable = false;
  Progress progress;
  std::optional<std::string> empty_schema;
  std::vector<double> seconds;  ///< As in Output.
  static auto fields(auto& s) {
    return std::tie(s.problem, s.retriable, s.progress, s.empty_schema, s.seconds);
  }
};

using Request =
    std::variant<Unpin, OpenStream, Signal, Forking, Drop, CreateSplit, CopySplit, Restore,
                 QueryStart, QueryPlan, CreateStore, Hold, Keep, Append, SliceStore, Shelve,
                 QueryPass, HoldStats, QueryStats, QueryMemory, ShareStore, QueryStore,
                 QueryCluster, Need, Output, Advanced, Skipped, FromUpstream, Done>;

}  // namespace headrace::protocol
