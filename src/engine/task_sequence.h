#pragma once

#include <algorithm>
#include <cstdint>
#include <limits>
#include <memory>
#include <vector>

#include "plan/plan.h"

// An origin's tasks as one pass takes them: up to its limit, in its order, from the first that the
// pass needs.

namespace headrace {

inline int64_t rows_wanted(const Origin& origin) {
  return origin.row_limit.value_or(std::numeric_limits<int64_t>::max());
}

/// Shuffles a group of tasks, and keeps those of one lane.
template <class Task>
void keep_lane(std::vector<Task>& tasks, const TaskOrder& order, uint64_t group) {
  shuffle(tasks, random_at(order.seed, group));
  std::vector<Task> kept;
  for (size_t at = order.lane; at < tasks.size(); at += order.lanes) {
    kept.push_back(std::move(tasks[at]));
  }
  tasks = std::move(kept);
}

/// Puts the files in the pass's order.
SourceSpec source_for_pass(const Origin& origin, Epoch epoch);

/// `tasks` are those of that source.
std::unique_ptr<TaskFeed> tasks_for_pass(std::unique_ptr<TaskFeed> tasks, const Origin& origin,
                                         int64_t first_task);

/// For a stored origin, each of whose blocks is a task.
template <class Stored>
std::vector<Stored> blocks_for_pass(std::vector<Stored> blocks, const Origin& origin, Epoch epoch,
                                    int64_t first_task) {
  if (const auto& seed = std::get<StoredInput>(origin.input).block_shuffle) {
    shuffle(blocks, seed->in_epoch(epoch));
  }
  size_t count = 0;
  for (int64_t rows_left = rows_wanted(origin); count < blocks.size() && rows_left > 0; ++count) {
    blocks[count].rows = std::min(blocks[count].rows, rows_left);
    rows_left -= blocks[count].rows;
  }
  blocks.resize(count);
  if (origin.order) keep_lane(blocks, *origin.order, 0);
  blocks.erase(blocks.begin(), blocks.begin() + std::min(first_task, std::ssize(blocks)));
  return blocks;
}

}  // namespace headrace
