#include "sched/model.h"

#include <algorithm>
#include <numeric>
#include <random>
#include <stdexcept>
#include <unordered_map>

namespace headrace::sched::simulation {
namespace {

constexpr int kMostCopies = 3;

class Dice {
 public:
  explicit Dice(uint64_t seed) : engine_(seed) {}
  int roll(int least, int most) { return least + static_cast<int>(engine_() % (most - least + 1)); }
  bool one_in(int odds) { return roll(1, odds) == 1; }

 private:
  std::mt19937_64 engine_;
};

std::vector<Rows> cut(const Rows& rows, int64_t size) {
  std::vector<Rows> parts;
  for (int64_t first = 0; first < std::ssize(rows); first += size) {
    parts.emplace_back(rows.begin() + first,
                       rows.begin() + std::min<int64_t>(first + size, std::ssize(rows)));
  }
  return parts;
}

std::vector<Rows> tasks_of(const Stream& input, int64_t batch_rows) {
  if (batch_rows == 0) return input.blocks;
  std::vector<Rows> batches = cut(input.rows(), batch_rows);
  if (input.fails && !batches.empty() && std::ssize(batches.back()) < batch_rows) {
    batches.pop_back();
  }
  return batches;
}

Stream run_stage(const Stage& stage, const std::vector<Rows>& tasks, bool input_fails) {
  Stream output{.fails = input_fails};
  int64_t rows_left = stage.config.row_limit.value_or(INT64_MAX);
  bool failed = false;
  for (int64_t task = 0; task < std::ssize(tasks); ++task) {
    Stream made = run_task(stage, task, tasks[task]);
    output.largest_block_bytes = std::max(output.largest_block_bytes, made.largest_block_bytes);
    for (Rows& block : made.blocks) {
      if (failed || rows_left == 0) break;
      block.resize(std::min<int64_t>(std::ssize(block), rows_left));
      rows_left -= std::ssize(block);
      output.blocks.push_back(block);
    }
    failed |= made.fails;
  }
  output.fails = (input_fails || failed) && rows_left > 0;
  return output;
}

}  // namespace

void require(bool condition, const char* what) {
  if (!condition) throw std::logic_error(what);
}

Rows Stream::rows() const {
  Rows all;
  for (const Rows& block : blocks) all.insert(all.end(), block.begin(), block.end());
  return all;
}

Stream run_task(const Stage& stage, int64_t task, const Rows& input) {
  Rows rows;
  for (const int64_t row : input) {
    if (stage.drop_every > 0 && row % stage.drop_every == 0) continue;
    for (int copy = 0; copy < stage.copies; ++copy) rows.push_back((row * kMostCopies) + copy);
  }
  const bool errs = stage.failing_task == task;
  Stream output{.fails = errs && !stage.tolerated, .skips = errs && stage.tolerated};
  if (rows.empty()) return output;
  output.blocks = cut(rows, 1 + (rows.front() * 7 % stage.most_block_rows));
  output.largest_block_bytes = std::ssize(output.blocks.front()) * stage.row_bytes;
  if (errs) output.blocks.resize(1);
  return output;
}

Rows source_rows(const Job& job, int64_t task) {
  Rows rows(job.task_rows.at(task));
  std::iota(rows.begin(), rows.end(),
            std::accumulate(job.task_rows.begin(), job.task_rows.begin() + task, int64_t{0}));
  return rows;
}

std::vector<Stream> run_serially(const Job& job) {
  Stream input{.fails = job.source_fails};
  for (int64_t task = 0; task < std::ssize(job.task_rows); ++task) {
    input.blocks.push_back(source_rows(job, task));
  }
  std::vector<Stream> outputs;
  for (const Stage& stage : job.stages) {
    outputs.push_back(run_stage(stage, tasks_of(input, stage.config.batch_rows), input.fails));
    input = outputs.back();
  }
  return outputs;
}

void check_shares(const Job& job, const Stream& expected, const std::vector<Rows>& received,
                  bool cut_short) {
  const Rows all = expected.rows();
  std::unordered_map<int64_t, size_t> unclaimed;
  for (size_t place = 0; place < all.size(); ++place) unclaimed[all[place]] = place;
  const bool anyone_leaves =
      std::ranges::any_of(job.readers, [](const Reader& r) { return r.leaves_after.has_value(); });
  // Rows that a leaver gives back come later than their place.
  const bool ordered = job.stages[0].config.ordered && (job.equal || !anyone_leaves);
  for (size_t rank = 0; rank < received.size(); ++rank) {
    std::vector<size_t> places;
    for (const int64_t row : received[rank]) {
      const auto entry = unclaimed.extract(row);
      require(!entry.empty(), "a row was repeated or invented");
      places.push_back(entry.mapped());
    }
    require(!ordered || std::ranges::is_sorted(places), "rows came out of order");
    if (ordered && received.size() == 1) {
      require(places.empty() || places.back() + 1 == places.size(), "a row was passed over");
    }
    if (job.equal && !job.readers[rank].leaves_after && !cut_short) {
      require(places.size() == all.size() / received.size(), "an equal share has the wrong size");
    }
  }
  const Reader& last = job.readers.back();
  if (!job.equal && !cut_short && (!anyone_leaves || (last.waits_its_turn && !last.leaves_after))) {
    require(unclaimed.empty(), "a row was lost");
  }
}

Job random_job(uint64_t seed) {
  Dice dice(seed);
  Job job{.source_fails = dice.one_in(20),
          .equal = dice.one_in(2),
          .chunk_bytes = int64_t{1} << dice.roll(10, 17)};
  job.task_rows.resize(dice.roll(0, 24));
  for (int64_t& rows : job.task_rows) rows = dice.roll(1, dice.one_in(6) ? 60 : 10);
  // Out of order, the rows that a limit or a failure lets through depend on timing.
  const bool ordered = job.source_fails || !dice.one_in(8);
  job.stages.resize(dice.roll(1, 3));
  for (bool first = true; Stage& stage : job.stages) {
    stage.config = {.workers = dice.roll(1, 5),
                    .waits_for_cores = !dice.one_in(4),
                    .batch_rows = !first && dice.one_in(2) ? dice.roll(1, 30) : 0,
                    .ordered = ordered};
    if (ordered && dice.one_in(8)) stage.config.row_limit = dice.roll(0, 120);
    if (ordered && dice.one_in(15)) stage.failing_task = dice.roll(0, 12);
    stage.row_bytes = int64_t{1} << dice.roll(6, 15);
    stage.copies = dice.one_in(3) ? dice.roll(2, kMostCopies) : 1;
    stage.drop_every = dice.one_in(3) ? dice.roll(1, 5) : 0;
    stage.most_block_rows = dice.roll(1, 20);
    first = false;
  }
  job.readers.resize(dice.roll(1, 4));
  for (Reader& reader : job.readers) {
    reader.appetite = {dice.one_in(3) ? 0 : dice.roll(1, 25),
                       dice.one_in(5) ? 50 : dice.roll(0, 3)};
    reader.speed = dice.roll(1, 8);
    reader.waits_its_turn = dice.one_in(4);
    if (dice.one_in(6)) reader.leaves_after = dice.roll(0, 60);
  }
  if (dice.one_in(4)) {
    for (Stage& stage : job.stages) {
      stage.tolerated = true;
      // Out of order, which rows a later stage's task has depends on timing.
      if (ordered) stage.failing_task = dice.roll(0, 6);
    }
  }
  return job;
}

Machine random_machine(uint64_t seed) {
  Dice dice(~seed);
  return {.cores = dice.roll(1, 6),
          .budget = int64_t{1} << dice.roll(12, 23),
          .deaths = dice.roll(0, 12)};
}

}  // namespace headrace::sched::simulation
