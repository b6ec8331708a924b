#pragma once

#include <cstdint>
#include <deque>
#include <memory>
#include <variant>
#include <vector>

#include "cluster/fleet.h"
#include "sched/slice_queue.h"

namespace headrace::cluster {

/// About what a unit reads. Each costs a few calls between nodes, and is a wait for the first
/// batch.
inline constexpr int64_t kUnitBytes = 32 << 20;

/// Has a block kept on its node, or made again if it is lost and then asked for.
class Hold {
 public:
  Hold(std::shared_ptr<Unit> unit, int64_t index);
  Hold(const Hold&) = delete;
  Hold& operator=(const Hold&) = delete;
  ~Hold();

  [[nodiscard]] const std::shared_ptr<Unit>& unit() const { return unit_; }
  [[nodiscard]] int64_t index() const { return index_; }

 private:
  std::shared_ptr<Unit> unit_;
  int64_t index_;
};

/// Some rows of a block on a node.
struct Piece {
  std::shared_ptr<const Hold> hold;
  int64_t first = 0;
  int64_t rows = 0;

  [[nodiscard]] Ref ref() const;
};

/// A block in a stream. Its charge is on the window of the strand that made it.
struct Block : sched::Block {
  Block() = default;
  Block(const Block&) = delete;
  Block& operator=(const Block&) = delete;
  ~Block() { charge = {}; }  // NOLINT(*-shadowing-base-method)

  static const Block& of(const sched::Slice& slice) {
    return static_cast<const Block&>(*slice.block);
  }
  static Piece piece_of(const sched::Slice& slice);

  std::shared_ptr<const Hold> hold;
  std::shared_ptr<Budget> window;
  /// Numbers the run of the origin's tasks that it comes of. Unlike units, lots owe nothing to
  /// timing.
  int64_t lot = 0;
  /// These three are known only if its stage describes its blocks.
  int64_t decoded_bytes = 0;
  uint64_t digest = 0;
  std::shared_ptr<const std::string> schema;
  bool is_receipt = false;  ///< Its `rows` are then those of its bundle.
};

/// Tasks that run together, and the blocks that they have made. It lasts while any of those, or any
/// block that came of them, is held, since it may have to run again.
struct Unit : std::enable_shared_from_this<Unit> {
  struct Part {
    NodeId node = kNowhere;  ///< That may be one that was lost.
    BlockSize size;
    std::pair<int64_t, int64_t> input;  ///< The task that it came of, and the block of that.
    int32_t holds = 0;
    std::vector<NodeId> seekers;
  };
  struct Output {
    std::shared_ptr<Block> block;
    int64_t task = 0;
    sched::Whence whence;
  };
  using Outputs = std::deque<std::variant<Output, Skipped>>;

  static std::shared_ptr<Unit> make(Fleet& fleet, uint64_t id);
  Unit(Fleet& fleet, uint64_t id) : fleet(fleet), id(id) {}
  Unit(const Unit&) = delete;
  Unit& operator=(const Unit&) = delete;
  ~Unit() { fleet.units.erase(id); }

  /// Holds its inputs, which also makes it possible to ask for those that are gone.
  void begin_run();
  void end_run();
  /// Tells `seeker` where a block is, having it made again if need be.
  void locate(const Locate& request, NodeId seeker);
  /// Says where a block now is to those who asked.
  void answer_seekers(int64_t index);
  /// Ends its run, and tells all who wait for it.
  void fail(const sched::Failure& reason);
  /// From now on it cannot run again, and keeps nothing alive for that.
  void forget_lineage();

  Fleet& fleet;
  uint64_t id;
  std::shared_ptr<Crew> crew;  ///< Null if it cannot run again, as for rows that a client gave.
  std::vector<Task> tasks;
  std::vector<std::shared_ptr<Unit>> parents;
  std::vector<Part> parts;
  int64_t skips = 0;
  int64_t sought = 0;  ///< How many parts have seekers.
  int32_t nodes_lost = 0;
  int32_t depth = 0;         ///< Of its lineage.
  bool is_finished = false;  ///< It has once run to its end, or failed.
  sched::Failure failure;
  Outputs* outputs = nullptr;  ///< Where its stage, while it waits for them, gets them.

  /// These three are about its current run.
  bool is_running = false;
  NodeId node = kNowhere;
  std::deque<Hold> inputs;
};

}  // namespace headrace::cluster
