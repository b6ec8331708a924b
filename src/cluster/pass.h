#pragma once

#include <cstdint>
#include <deque>
#include <memory>
#include <string>
#include <vector>

#include "cluster/stage.h"
#include "cluster/store.h"
#include "engine/setbacks.h"
#include "engine/split.h"

namespace headrace::cluster {

/// What a pass has to work with.
struct Means {
  Fleet& fleet;
  EventLoop& loop;
  ThreadPool& io;  ///< For sources' metadata.
};

/// One pass over a plan, as a chain of stages. A stage ends where rows are counted over the whole
/// stream, and around a segment that runs on only some nodes.
class Pass {
 public:
  struct Start {
    Epoch epoch;
    Place from;
    RowSet done;
    int32_t consumers = 1;
    Outcome outcome;
    int64_t lot_bytes = kUnitBytes;
    int64_t sharers = 1;  ///< It has one part in this many of each node's memory.
  };

  /// Throws Error.
  Pass(Means means, Split::Contents contents, const Start& start);
  Pass(const Pass&) = delete;
  Pass& operator=(const Pass&) = delete;
  ~Pass();

  /// Brings the blocks that are ready to the output.
  void release();
  /// Starts units. `is_awaited` says that a consumer gets nothing until the output has more.
  void schedule(const Audience& audience, bool is_awaited);
  /// Moves the output to a store. A conflict of schemas ends the stream.
  void fill(Store& store);

  sched::SliceQueue& output() { return stages_.back().output(); }
  [[nodiscard]] bool is_making(NodeId node) const;
  [[nodiscard]] bool has_sink() const { return contents_.spread->sink.has_value(); }
  [[nodiscard]] const std::string& name() const { return stages_.back().crew().name(); }
  /// An estimate of what one lot of the origin holds.
  [[nodiscard]] int64_t lot_bytes() const { return lot_bytes_; }
  [[nodiscard]] std::optional<std::string> empty_schema() const {
    return stages_.back().crew().empty_schema();
  }
  [[nodiscard]] std::string awaited() const;
  [[nodiscard]] Stats stats() const;
  std::vector<std::string> take_warnings();

 private:
  std::unique_ptr<Supply> origin_supply(const Start& start, Crew::Terms& terms);
  bool tolerate(const std::string& note);

  Means means_;
  Split::Contents contents_;
  sched::Time began_;
  int64_t skips_left_;
  int64_t lot_bytes_ = 0;
  Setbacks setbacks_;
  std::deque<Stage> stages_;
};

}  // namespace headrace::cluster
