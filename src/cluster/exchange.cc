#include <algorithm>

#include "block/row_keys.h"
#include "cluster/derived.h"

namespace headrace::cluster {
namespace {

using Given = protocol::DerivedTask::Given;

/// A range, and a run of input that is divided at once, is about this many blocks.
constexpr int64_t kBlocksPerRange = 32;
/// The coordinator keeps a record for each range of each run. Larger ranges are sorted on disk.
constexpr int64_t kMostRanges = 512;
constexpr int64_t kSamplesPerRange = 32;

bool is_plain(const Cut& cut) { return cut.rows == 0 && cut.parts == 0 && cut.boundaries.empty(); }

/// How the rows are divided, or nothing if one node must see them all.
std::optional<Scatter> scatter_for(const Derivation& derivation) {
  if (const auto* sort = std::get_if<Sort>(&derivation); sort && is_plain(sort->cut)) {
    return Scatter{sort->keys};
  }
  if (const auto* shuffle = std::get_if<ShuffleRows>(&derivation);
      shuffle && is_plain(shuffle->cut)) {
    return Scatter{.seed = shuffle->seed};
  }
  const auto* combine = std::get_if<Combine>(&derivation);
  if (combine == nullptr || combine->fold.keys.empty()) return std::nullopt;
  return Scatter{ascending(combine->fold.keys)};
}

class Exchange final : public DerivedSupply {
 public:
  /// With no `scatter`, the ranges are made of the input's rows as they are.
  Exchange(const Derived& derived, std::optional<Scatter> scatter)
      : DerivedSupply(derived),
        fleet_(derived.means.fleet),
        name_(derived.name()),
        block_bytes_(derived.contents.plan->block_bytes),
        sorts_(scatter.has_value()),
        scatter_(std::move(scatter).value_or(Scatter{})) {
    inputs().push_back(derived.open({}, 1, range_bytes()));
  }

  void schedule(const Audience& /*audience*/, bool /*is_awaited*/) override {
    if (inputs()[0]) inputs()[0]->schedule({}, /*is_awaited=*/true);
    if (step_) step_->schedule({}, /*is_awaited=*/true);
  }
  [[nodiscard]] std::string awaited() const override {
    if (inputs()[0]) return inputs()[0]->awaited();
    return step_ ? step_->awaited() : std::string();
  }

 protected:
  std::optional<Draft> make(int64_t tasks) override {
    if (inputs()[0]) gather_input(*inputs()[0]);
    while (step_ && run_step()) end_step();
    if (!ranges_) return std::nullopt;
    std::optional<Draft> draft = ranges_->next(tasks);
    if (ranges_->has_ended()) end();
    return draft;
  }

 private:
  [[nodiscard]] int64_t range_bytes() const { return kBlocksPerRange * block_bytes_; }
  [[nodiscard]] Draft::Job job(std::vector<Piece> pieces, Given given) const {
    return derived().job(std::move(pieces), std::move(given));
  }

  void gather_input(Pass& input) {
    input.release();
    input.fill(store_);
    if (!input.output().closed()) return;
    end_input(0);
    schema_ = store_.describe().input.schema;
    if (!sorts_) return supply_ranges(unsorted_ranges(), {schema_});
    scatter_.parts = std::clamp<int64_t>(
        std::min(divide_up(store_.bytes, range_bytes()), store_.rows), 1, kMostRanges);
    if (scatter_.parts > 1) return scatter_.keys.empty() ? begin_scatter() : begin_sample();
    supply_ranges({std::move(store_.blocks)}, {schema_});
  }

  /// Each is to be one block.
  std::vector<std::vector<Piece>> unsorted_ranges() {
    std::vector<Piece> blocks = std::move(store_.blocks);
    std::vector<std::vector<Piece>> ranges;
    if (const auto* by_blocks = std::get_if<ShuffleBlocks>(&derived().input().derivation)) {
      shuffle(blocks, by_blocks->seed.in_epoch(derived().start.epoch));
      for (Piece& block : blocks) ranges.push_back({std::move(block)});
    } else {
      const int64_t parts =
          std::min(std::get<Repartition>(derived().input().derivation).cut.parts, store_.rows);
      for (int64_t end = 0, row = 0; Piece& block : blocks) {
        while (block.rows > 0) {
          if (row == end) {
            ranges.emplace_back();
            end = part_start(store_.rows, parts, std::ssize(ranges));
          }
          const int64_t rows = std::min(block.rows, end - row);
          ranges.back().push_back(
              {block.hold, std::exchange(block.first, block.first + rows), rows});
          block.rows -= rows;
          row += rows;
        }
      }
    }
    if (ranges.empty()) ranges.emplace_back();  // which tells the schema
    return ranges;
  }

  void begin_step(const std::string& verb, Derivation derivation, std::deque<Draft> drafts) {
    PhysicalPlan plan{.origin = {name_, DerivedInput{std::move(derivation)}},
                      .segments = {{.name = name_ + "->" + verb}},
                      .block_bytes = block_bytes_};
    step_.emplace(
        fleet_, std::make_shared<Crew>(fleet_, Crew::Terms{std::move(plan), {.are_stored = true}}),
        std::make_unique<ListSupply>(std::move(drafts)), Stage::Config{});
  }

  /// Takes one row from a random place in each of many equal stretches.
  void begin_sample() {
    const int64_t count = std::clamp(store_.rows / kSamplesPerRange, scatter_.parts,
                                     scatter_.parts * kSamplesPerRange);
    std::vector<Piece> sample;
    auto block = store_.blocks.begin();
    for (int64_t index = 0, before = 0; index < count; ++index) {
      const int64_t first = part_start(store_.rows, count, index);
      const auto stretch = static_cast<uint64_t>(part_start(store_.rows, count, index + 1) - first);
      const int64_t row = first + static_cast<int64_t>(random_at(0, index) % stretch);
      while (row >= before + block->rows) before += (block++)->rows;
      sample.push_back({block->hold, block->first + row - before, 1});
    }
    begin_step("Sample", FindSplitters{scatter_.keys, scatter_.parts},
               {{.jobs = {job(std::move(sample), {schema_})}}});
  }

  void begin_scatter(std::optional<Piece> splitters = {}) {
    std::deque<Draft> drafts;
    std::vector<Piece> run;
    int64_t run_bytes = 0;
    int64_t first_row = 0;
    int64_t rows = 0;
    const auto end_run = [&] {
      if (splitters) run.push_back(*splitters);
      const Given given{schema_, std::exchange(first_row, rows), splitters.has_value()};
      drafts.push_back(
          {{job(std::exchange(run, {}), given)}, std::ssize(drafts), std::ssize(drafts)});
      run_bytes = 0;
    };
    for (size_t index = 0; Piece& block : std::exchange(store_.blocks, {})) {
      // A lot is on one node. Short runs would multiply the records, so those are rather moved. The
      // nodes themselves must have no say, since the runs bear on where the result's blocks end.
      const bool begins_lot = index > 0 && store_.lots[index] != store_.lots[index - 1];
      if (run_bytes >= range_bytes() || (begins_lot && run_bytes > range_bytes() / 4)) end_run();
      ++index;
      run_bytes += block.ref().bytes;
      rows += block.rows;
      run.push_back(std::move(block));
    }
    end_run();
    scattered_.resize(scatter_.parts);
    begin_step("Scatter", scatter_, std::move(drafts));
  }

  // NOLINTBEGIN(*-optional-access): these two are called only while there is a step
  /// Returns whether it has ended. The sample's one block stays in its output.
  bool run_step() {
    const bool has_ended = step_->release();
    while (!scattered_.empty() && !step_->output().empty()) {
      const sched::Slice slice = step_->output().pop();
      scattered_.at(slice.block->start.origin.notes.at(0)).push_back(Block::piece_of(slice));
    }
    return has_ended;
  }

  void end_step() {
    add_stats(step_->stats());
    if (const sched::Failure failure = step_->output().failure()) throw Error(*failure);
    if (scattered_.empty()) return begin_scatter(Block::piece_of(step_->output().front()));
    step_.reset();
    supply_ranges(std::exchange(scattered_, {}), {});
  }
  // NOLINTEND(*-optional-access)

  void supply_ranges(std::vector<std::vector<Piece>> ranges, const Given& given) {
    // Task 0 is the whole, as on one machine, so a place shows whether it is one of a range.
    const int64_t first_number = ranges.size() > 1 ? 1 : 0;
    const Waypoint& from = derived().from();
    if (from != Waypoint{} && (from.task > 0) != (first_number > 0)) {
      throw Error(ErrorKind::kInvalid,
                  "cannot resume: the state was saved where " + name_ +
                      " was divided otherwise, as it is on one machine and on a cluster");
    }
    std::deque<Draft> drafts;
    for (int64_t index = 0; index < std::ssize(ranges); ++index) {
      const int64_t number = first_number + index;
      if (number < from.task || (first_number > 0 && ranges[index].empty())) continue;
      drafts.push_back({{job(std::move(ranges[index]), given)}, number - from.task, index});
      if (number == from.task) drafts.back().jobs.front().from = from;
    }
    ranges_.emplace(std::move(drafts));
  }

  Fleet& fleet_;
  std::string name_;
  int64_t block_bytes_;
  bool sorts_;
  Scatter scatter_;
  Store store_;
  std::optional<std::string> schema_;
  std::optional<Stage> step_;
  std::vector<std::vector<Piece>> scattered_;
  std::optional<ListSupply> ranges_;
};

}  // namespace

std::unique_ptr<Supply> exchange_supply(const Derived& derived, Derivation& derivation) {
  if (std::optional<Scatter> scatter = scatter_for(derivation))
    return std::make_unique<Exchange>(derived, std::move(scatter));
  const auto* repartition = std::get_if<Repartition>(&derivation);
  const bool counts_first =
      repartition != nullptr && repartition->cut.parts > 0 && !derived.input().rows;
  if (!counts_first && !std::holds_alternative<ShuffleBlocks>(derivation)) return nullptr;
  derivation = Relay{};
  return std::make_unique<Exchange>(derived, std::nullopt);
}

}  // namespace headrace::cluster
