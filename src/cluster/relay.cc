#include <algorithm>

#include "block/ipc.h"
#include "cluster/derived.h"
#include "derive/packer.h"
#include "derive/union_schema.h"

namespace headrace::cluster {
namespace {

/// Reads the inputs one after another, and makes a task of each block that is to come of them.
class Relayer final : public DerivedSupply {
 public:
  explicit Relayer(const Derived& derived)
      : DerivedSupply(derived),
        is_union_(std::holds_alternative<Union>(derived.input().derivation)),
        schema_(derived.name(),
                derived.input().schema ? decode_schema(*derived.input().schema) : nullptr),
        index_(note_of(derived.from(), 0)),
        blocks_to_skip_(derived.from().block) {
    if (const auto* repartition = std::get_if<Repartition>(&derived.input().derivation))
      cut_ = repartition->cut;
    inputs().push_back(derived.open({index_, input_of(derived.from(), 0)}));
  }

  void schedule(const Audience& audience, bool is_awaited) override {
    if (!has_ended()) inputs()[0]->schedule(audience, is_awaited);
  }
  [[nodiscard]] std::string awaited() const override {
    return has_ended() ? "" : inputs()[0]->awaited();
  }

 protected:
  std::optional<Draft> make(int64_t tasks) override {
    for (inputs()[0]->release(); task_rows() == 0; inputs()[0]->release()) {
      if (!input().closed()) return std::nullopt;
      schema_.end(index_, end_input(0));
      if (++index_ == derived().input().splits.size()) return last_draft();
      inputs()[0] = derived().open({index_});
      of_input_ = {};
    }
    const auto lot = [this] { return Block::of(input().front()).lot; };
    Draft draft{.first_task = given_, .lot = lot(), .is_of_one_task = true};
    for (int64_t rows = 0, bytes = 0; std::ssize(draft.jobs) < tasks && bytes < kUnitBytes &&
                                      (rows = task_rows()) > 0 && lot() == draft.lot;) {
      // A conflict of schemas must come after the rows before it.
      if (!draft.jobs.empty() && (cut_ || Block::of(input().front()).schema != last_schema_)) break;
      for (const sched::Slice& slice : draft.jobs.emplace_back(job(rows)).inputs)
        bytes += slice.bytes();
    }
    return draft;
  }

 private:
  sched::SliceQueue& input() { return inputs()[0]->output(); }

  /// Those of the next task, or 0 if they are not all there.
  int64_t task_rows() {
    if (input().empty()) return 0;
    if (!cut_) return input().front().rows;
    int64_t rows = cut_->rows;
    if (cut_->parts > 0) {
      rows = rows_left_in_part(derived().input().rows.value_or(0), cut_->parts,
                               input().front().indices().first, part_);
    }
    if (input().rows() >= rows) return rows;
    return input().closed() && !input().failure() ? input().rows() : 0;
  }

  Draft::Job job(int64_t rows) {
    Waypoint from{.block = std::exchange(blocks_to_skip_, 0), .inputs = {input().front().start()}};
    if (is_union_) from.notes = {static_cast<int64_t>(index_)};
    std::vector<sched::Slice> slices = input().take(rows);
    std::vector<Piece> pieces;
    for (const sched::Slice& slice : slices) {
      const Block& block = Block::of(slice);
      if (of_input_.add(block, inputs()[0]->name()))
        widest_ = encoded(schema_.add(index_, of_input_.get()));
      last_schema_ = block.schema;
      pieces.push_back(Block::piece_of(slice));
    }
    Draft::Job job = derived().job(std::move(pieces), {widest_}, std::move(from));
    job.inputs = std::move(slices);
    ++given_;
    return job;
  }

  /// With no rows at all, one task still tells the schema.
  std::optional<Draft> last_draft() {
    end();
    if (given_ > 0) return std::nullopt;
    return Draft{.jobs = {derived().job({}, {encoded(schema_.last())})}, .is_of_one_task = true};
  }

  bool is_union_;
  std::optional<Cut> cut_;
  UnionSchema schema_;
  BlocksSchema of_input_;
  std::shared_ptr<const std::string> last_schema_;
  std::optional<std::string> widest_;
  size_t index_;
  int64_t blocks_to_skip_;
  int64_t part_ = 0;
  int64_t given_ = 0;
};

}  // namespace

std::unique_ptr<Supply> relay_supply(const Derived& derived, Derivation& derivation) {
  if (std::holds_alternative<Union>(derivation) ||
      std::holds_alternative<Repartition>(derivation)) {
    derivation = Relay{};
  } else if (!std::holds_alternative<Sample>(derivation)) {
    return nullptr;
  }
  return std::make_unique<Relayer>(derived);
}

}  // namespace headrace::cluster
