#include "write/short_files.h"

#include <arrow/table.h>

#include <utility>

namespace headrace {

void ShortFiles::add(const std::string& folder, const Table& rows, int64_t bytes, int64_t cost,
                     bool ends_part) {
  std::deque<Run>& runs = runs_[folder];
  if (runs.empty() || runs.back().is_closed) runs.emplace_back();
  Run& run = runs.back();
  run.rows += rows->num_rows();
  run.is_closed = ends_part;
  if (held_ + cost > most_held_) return run.unsaved->spill(rows, bytes, spill_);
  run.unsaved->add(rows, bytes);
  run.held += cost;
  held_ += cost;
}

void ShortFiles::drop(const std::string& folder, int64_t rows) {
  std::deque<Run>& runs = runs_[folder];
  for (; rows > 0 && !runs.empty(); runs.pop_front()) {
    rows -= runs.front().rows;
    held_ -= runs.front().held;
  }
  if (runs.empty()) runs_.erase(folder);
}

std::vector<SavedRows> ShortFiles::save(const std::function<std::string()>& new_name) {
  std::vector<SavedRows> saved;
  for (auto& [folder, runs] : runs_) {
    for (Run& run : runs) {
      if (run.unsaved) run.staged = new_name();
      run.is_closed = true;
      held_ -= std::exchange(run.held, 0);
      saved.push_back({folder, run.staged, std::exchange(run.unsaved, nullptr)});
    }
  }
  return saved;
}

}  // namespace headrace
