#include "sched/pipelines.h"

namespace headrace::sched {
namespace {

bool begins_stage(const std::vector<SegmentConfig>& segments, size_t index) {
  return index > 0 && (segments[index].batch_rows > 0 || segments[index - 1].row_limit);
}

}  // namespace

std::vector<Headstart> PipelineConfig::headstarts(const Place& from, const RowSet& done) const {
  std::vector<Headstart> starts(segments.size());
  const auto number = [&](size_t at) { return at < from.rows.size() ? from.rows[at] : 0; };
  for (size_t index = 0, stage = 0; index < segments.size(); ++index) {
    starts[index].begins_stage = begins_stage(segments, index);
    if (starts[index].begins_stage) starts[index - 1].first_index = number((2 * ++stage) - 1);
    starts[index].rows = number(2 * stage);
  }
  starts.front().tasks = from.origin.task;
  starts.back().first_index = from.index;
  starts.back().block_end = from.block_end;
  if (!done.ranges().empty()) starts.back().done = std::make_shared<RowSet>(done);
  return starts;
}

void PipelineConfig::check(const Place& place) const {
  size_t numbers = 1;
  for (size_t index = 0; index < segments.size(); ++index) {
    numbers += begins_stage(segments, index) ? 2 : 0;
  }
  if (place.rows.empty() || place.rows.size() == numbers) return;
  throw Error(ErrorKind::kInvalid,
              "cannot resume: the pipeline now cuts its batches in other places than it did when "
              "its state was saved. Was the concurrency of a step with a batch_size changed?");
}

}  // namespace headrace::sched
