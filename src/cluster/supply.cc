#include "cluster/supply.h"

#include <algorithm>

#include "engine/task_finder.h"
#include "engine/task_sequence.h"
#include "os/wire.h"

namespace headrace::cluster {
namespace {

constexpr int64_t kLotsAhead = 256;

class SourceSupply final : public Supply {
 public:
  SourceSupply(EventLoop& loop, ThreadPool& io, const PhysicalPlan& plan, Lots lots)
      : lots_(std::move(lots)),
        name_(plan.origin.name),
        finder_(loop, io, plan, lots_.epoch, lots_.from.task, [this](TaskFinder::Found found) {
          std::ranges::move(found.tasks, std::back_inserter(tasks_));
          is_complete_ = found.last;
          failure_ = std::move(found.failure);
          find_more();
        }) {
    find_more();
  }

  std::optional<Draft> next(int64_t /*tasks*/) override {
    const int64_t number = lots_.from.task + given_;
    const int64_t wanted = lots_.tasks - (number % lots_.tasks);
    if (tasks_.empty() || (std::ssize(tasks_) < wanted && !is_complete_)) return std::nullopt;
    Draft draft{.first_task = given_, .lot = number / lots_.tasks};
    for (; !tasks_.empty() && std::ssize(draft.jobs) < wanted; tasks_.pop_front()) {
      draft.jobs.push_back({std::move(tasks_.front()), given_++ == 0 ? lots_.from : Waypoint{}});
    }
    find_more();
    return draft;
  }
  [[nodiscard]] bool has_ended() const override { return is_complete_ && tasks_.empty(); }
  [[nodiscard]] sched::Failure failure() const override { return failure_; }
  [[nodiscard]] std::string awaited() const override {
    return finder_.awaited().empty() ? "the metadata of " + name_ : finder_.awaited();
  }

 private:
  void find_more() {
    if (std::ssize(tasks_) < kLotsAhead * lots_.tasks) finder_.find_more();
  }

  Lots lots_;
  std::string name_;
  std::deque<SourceTask> tasks_;
  int64_t given_ = 0;
  bool is_complete_ = false;
  sched::Failure failure_;
  TaskFinder finder_;
};

/// Cuts the output of the stage before into tasks.
class InputSupply : public Supply {
 public:
  explicit InputSupply(sched::SliceQueue& input) : input_(input) {}

  std::optional<Draft> next(int64_t tasks) final {
    if (task_rows() == 0) return std::nullopt;
    const auto lot = [this] { return Block::of(input_.front()).lot; };
    Draft draft{.first_task = given_, .lot = lot()};
    int64_t bytes = 0;
    for (int64_t rows = 0; std::ssize(draft.jobs) < tasks && bytes < kUnitBytes &&
                           (rows = task_rows()) > 0 && lot() == draft.lot;) {
      Draft::Job& job = draft.jobs.emplace_back(Draft::Job{.source = {wire::encode(given_++)}});
      job.inputs = input_.take(rows);
      note_task();
      for (const sched::Slice& slice : job.inputs) {
        job.pieces.push_back(Block::piece_of(slice));
        bytes += slice.bytes();
      }
    }
    return draft;
  }
  [[nodiscard]] bool has_ended() const final { return input_.closed() && task_rows() == 0; }
  [[nodiscard]] sched::Failure failure() const final { return input_.failure(); }

 protected:
  /// Those of the next task, or 0 if they are not all there.
  [[nodiscard]] virtual int64_t task_rows() const = 0;
  virtual void note_task() {}
  [[nodiscard]] const sched::SliceQueue& input() const { return input_; }

 private:
  sched::SliceQueue& input_;
  int64_t given_ = 0;
};

class BatchSupply final : public InputSupply {
 public:
  BatchSupply(sched::SliceQueue& input, int64_t batch_rows)
      : InputSupply(input), batch_rows_(batch_rows) {}

 protected:
  [[nodiscard]] int64_t task_rows() const override {
    if (input().empty()) return 0;
    if (batch_rows_ == 0) return input().front().rows;
    if (input().rows() >= batch_rows_) return batch_rows_;
    return input().closed() && !input().failure() ? input().rows() : 0;
  }

 private:
  int64_t batch_rows_;
};

class BundleSupply final : public InputSupply {
 public:
  BundleSupply(const Fleet& fleet, sched::SliceQueue& input, Bundle bundle)
      : InputSupply(input), fleet_(fleet), bundle_(bundle), last_(fleet.now) {}

 protected:
  [[nodiscard]] int64_t task_rows() const override {
    int64_t rows = 0;
    int64_t bytes = 0;
    for (const sched::Slice& slice : input().slices()) {
      rows += slice.rows;
      bytes += slice.bytes();
      if (bundle_.max_rows > 0 && rows >= bundle_.max_rows) return bundle_.max_rows;
      if (rows >= bundle_.min_rows && bytes >= bundle_.min_bytes) return rows;
    }
    // Also before a failure, so that a write which can be resumed keeps those rows.
    return input().closed() || is_overdue() ? rows : 0;
  }
  void note_task() override { last_ = fleet_.now; }

 private:
  [[nodiscard]] bool is_overdue() const {
    return bundle_.max_seconds &&
           fleet_.now - last_ >= std::chrono::duration<double>(*bundle_.max_seconds);
  }

  const Fleet& fleet_;
  Bundle bundle_;
  sched::Time last_;
};

}  // namespace

std::optional<Draft> ListSupply::next(int64_t /*tasks*/) {
  if (drafts_.empty()) return std::nullopt;
  Draft draft = std::move(drafts_.front());
  drafts_.pop_front();
  return draft;
}

std::unique_ptr<Supply> source_supply(EventLoop& loop, ThreadPool& io, const PhysicalPlan& plan,
                                      const Lots& lots) {
  return std::make_unique<SourceSupply>(loop, io, plan, lots);
}

std::unique_ptr<Supply> stored_supply(const std::vector<Piece>& blocks, const PhysicalPlan& plan,
                                      const Lots& lots) {
  std::deque<Draft> drafts;
  NodeId last_node = kNowhere;
  for (int64_t given = 0;
       Piece& block : blocks_for_pass(blocks, plan.origin, lots.epoch, lots.from.task)) {
    const int64_t lot = (lots.from.task + given) / lots.tasks;
    const NodeId node = block.ref().node;
    if (std::exchange(last_node, node) != node || drafts.empty() || drafts.back().lot != lot) {
      drafts.push_back({.first_task = given, .lot = lot});
    }
    drafts.back().jobs.push_back(
        {.from = given++ == 0 ? lots.from : Waypoint{}, .pieces = {std::move(block)}});
  }
  return std::make_unique<ListSupply>(std::move(drafts));
}

std::unique_ptr<Supply> batch_supply(sched::SliceQueue& input, int64_t batch_rows) {
  return std::make_unique<BatchSupply>(input, batch_rows);
}

std::unique_ptr<Supply> bundle_supply(const Fleet& fleet, sched::SliceQueue& input, Bundle bundle) {
  return std::make_unique<BundleSupply>(fleet, input, bundle);
}

}  // namespace headrace::cluster
