#pragma once

#include <cstdint>
#include <vector>

#include "sched/actions.h"
#include "sched/consumer.h"
#include "sched/segment.h"

namespace headrace::sched {

struct PipelineConfig {
  std::vector<SegmentConfig> segments;
  Dealing split;
  int64_t most_skips = 0;         ///< Negative for any number.
  int64_t chunk_bytes = 2 << 20;  ///< About what each consumer gets in a round of an equal split.

  /// Throws Error if the place is one of a pipeline with other stages.
  void check(const Place& place) const;
  /// One for each segment, of a pipeline whose output starts at `from` and lacks the rows in
  /// `done`.
  [[nodiscard]] std::vector<Headstart> headstarts(const Place& from, const RowSet& done) const;
};

/// Whatever runs pipelines: one machine's scheduler, or a cluster's.
class Pipelines {
 public:
  virtual ~Pipelines() = default;

  /// A pipeline is one pass over a plan. It stops when all its consumers have left, or by `stop`.
  /// Its output starts at `from`, and lacks the rows in `done`. Its first task is that of `from`.
  virtual PipelineId start(const PipelineConfig& config, const Place& from, const RowSet& done) = 0;
  virtual void stop(PipelineId id) = 0;
  [[nodiscard]] virtual bool running(PipelineId id) const = 0;
  virtual void join(PipelineId id, int32_t rank, Appetite appetite) = 0;
  /// Also for a consumer that has not joined, and will not.
  virtual void leave(PipelineId id, int32_t rank) = 0;
};

}  // namespace headrace::sched
