#pragma once

#include <compare>
#include <cstdint>
#include <optional>
#include <string>
#include <tuple>
#include <variant>
#include <vector>

#include "engine/protocol.h"

// What the coordinator and the nodes' engines say to each other. Whoever embeds them carries each
// batch of messages once and in order, as the argument of a call, and tells of a node's loss.
//
// A *unit* is a run of one stage's tasks. A *strand* is the pipeline that runs a stage's units on
// one node, in the order that it gets them. A *reader* is a consumer's stream.

namespace headrace::cluster {

using NodeId = int32_t;
inline constexpr NodeId kNowhere = -1;

/// It stays the same if the block is made again elsewhere.
struct BlockId {
  uint64_t unit = 0;
  int64_t index = 0;
  auto operator<=>(const BlockId&) const = default;
  static auto fields(auto& s) { return std::tie(s.unit, s.index); }
};

/// Some rows of a block, and where it was last seen.
struct Ref {
  BlockId block;
  NodeId node = kNowhere;
  int64_t first = 0;
  int64_t rows = 0;
  int64_t bytes = 0;  ///< An estimate.
  static auto fields(auto& s) { return std::tie(s.block, s.node, s.first, s.rows, s.bytes); }
};

struct Task {
  SourceTask source;
  std::vector<Ref> inputs;
  Waypoint from;
  static auto fields(auto& s) { return std::tie(s.source, s.inputs, s.from); }
};

struct BlockSize {
  int64_t rows = 0;
  int64_t bytes = 0;  ///< Encoded.
  static auto fields(auto& s) { return std::tie(s.rows, s.bytes); }
};

/// What a store or a derivation needs to know of a block.
struct Description {
  int64_t bytes = 0;
  uint64_t digest = 0;
  std::optional<std::string> schema;  ///< Unless it is that of the strand's block before.
  static auto fields(auto& s) { return std::tie(s.bytes, s.digest, s.schema); }
};

// ---- From a node, for its clients

/// Answered, unless it is a Drop.
struct Call {
  uint64_t client = 0;
  protocol::Request request;
  static auto fields(auto& s) { return std::tie(s.client, s.request); }
};
/// Makes a store of blocks that the node has. Answered as a Call is.
struct Offer {
  uint64_t client = 0;
  uint64_t unit = 0;
  std::vector<BlockSize> blocks;
  static auto fields(auto& s) { return std::tie(s.client, s.unit, s.blocks); }
};
/// The request's stream is the reader's number.
struct Enter {
  uint64_t client = 0;
  protocol::OpenStream request;
  static auto fields(auto& s) { return std::tie(s.client, s.request); }
};
struct Read {
  uint64_t reader = 0;
  protocol::Signal::What what = protocol::Signal::What::kTook;
  int64_t rows = 0;                       ///< Taken since the last.
  std::optional<ConsumerStats> consumer;  ///< With a request for statistics.
  static auto fields(auto& s) { return std::tie(s.reader, s.what, s.rows, s.consumer); }
};
struct Gone {
  uint64_t client = 0;
  static auto fields(auto& s) { return std::tie(s.client); }
};
/// A block could not be had from the node that was `tried`. Answered with Located.
struct Locate {
  BlockId block;
  NodeId tried = kNowhere;
  bool is_missing = false;  ///< That node answered, and does not have it.
  static auto fields(auto& s) { return std::tie(s.block, s.tried, s.is_missing); }
};

// ---- From a strand, about its oldest unit

/// The node keeps the block until Free.
struct Made {
  BlockId block;
  BlockSize size;
  int64_t task = 0;  ///< Counted in the unit.
  sched::Whence whence;
  std::optional<Description> description;
  static auto fields(auto& s) { return std::tie(s.block, s.size, s.task, s.whence, s.description); }
};
struct Skipped {
  protocol::Problem problem;
  std::string note;
  static auto fields(auto& s) { return std::tie(s.problem, s.note); }
};
struct Finished {
  std::optional<protocol::Problem> problem;  ///< The strand then does no more.
  Stats stats;                               ///< The strand's so far.
  std::optional<std::string> empty_schema;
  static auto fields(auto& s) { return std::tie(s.problem, s.stats, s.empty_schema); }
};
struct Report {
  uint64_t strand = 0;
  std::variant<Made, Skipped, Finished, protocol::Notice> news;
  static auto fields(auto& s) { return std::tie(s.strand, s.news); }
};

using ToCoordinator = std::variant<Call, Offer, Enter, Read, Gone, Locate, Report>;

// ---- To a node

struct Answered {
  uint64_t client = 0;
  protocol::Answer answer;
  static auto fields(auto& s) { return std::tie(s.client, s.answer); }
};
struct Deal {
  Ref ref;
  Dealt dealt;
  static auto fields(auto& s) { return std::tie(s.ref, s.dealt); }
};
/// The rank is to start another epoch. Answered by leaving.
struct Supersede {
  static auto fields(auto& /*s*/) { return std::tie(); }
};
struct ToReader {
  uint64_t reader = 0;
  std::variant<Deal, Supersede, protocol::StreamEvent, Stats> news;
  static auto fields(auto& s) { return std::tie(s.reader, s.news); }
};

/// What is to become of a stage's blocks.
struct Outcome {
  bool are_described = false;
  bool are_stored = false;  ///< They stay, and so are charged as a cache is.
  static auto fields(auto& s) { return std::tie(s.are_described, s.are_stored); }
};
struct OpenStrand {
  PhysicalPlan plan;
  Outcome outcome;
  static auto fields(auto& s) { return std::tie(s.plan, s.outcome); }
};
struct RunUnit {
  uint64_t unit = 0;
  std::vector<Task> tasks;
  static auto fields(auto& s) { return std::tie(s.unit, s.tasks); }
};
/// The strand may hand over a block while all those before it come to less than this.
struct Credit {
  int64_t bytes = 0;
  static auto fields(auto& s) { return std::tie(s.bytes); }
};
struct CloseStrand {
  static auto fields(auto& /*s*/) { return std::tie(); }
};
struct ToStrand {
  uint64_t strand = 0;
  std::variant<OpenStrand, RunUnit, Credit, CloseStrand> order;
  static auto fields(auto& s) { return std::tie(s.strand, s.order); }
};

struct Free {
  BlockId block;
  static auto fields(auto& s) { return std::tie(s.block); }
};
struct Located {
  BlockId block;
  NodeId node = kNowhere;
  std::optional<protocol::Problem> problem;
  static auto fields(auto& s) { return std::tie(s.block, s.node, s.problem); }
};

using ToNode = std::variant<Answered, ToReader, ToStrand, Free, Located>;

/// Batches that are put end to end are a batch. Decoding throws Error.
void append_message(std::string& batch, const ToCoordinator& message);
void append_message(std::string& batch, const ToNode& message);
std::vector<ToCoordinator> messages_to_coordinator(std::string_view batch);
std::vector<ToNode> messages_to_node(std::string_view batch);

}  // namespace headrace::cluster
