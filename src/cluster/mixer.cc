#include "cluster/derived.h"
#include "derive/window_cutter.h"

namespace headrace::cluster {
namespace {

/// Cuts the windows that one machine would, from the sizes of the lanes' blocks.
class Mixer final : public DerivedSupply {
 public:
  Mixer(const Derived& derived, const ShuffleStream& shuffle)
      : DerivedSupply(derived),
        window_bytes_(shuffle.window_bytes),
        cutter_(shuffle, derived.input().splits.size(), shuffle.seed.in_epoch(derived.start.epoch),
                derived.from()),
        empty_("the input of " + derived.name()) {
    for (const Opening& opening : cutter_.openings()) {
      inputs().push_back(derived.open(opening, std::ssize(cutter_.openings())));
      lanes_.push_back({.place = opening.from});
    }
    begin_window(note_of(derived.from(), 0));
    window_.from.block = derived.from().block;
    window_.from.notes[1] = note_of(derived.from(), 1);
  }

  void schedule(const Audience& /*audience*/, bool is_awaited) override {
    for (size_t lane = 0; lane < lanes_.size(); ++lane) {
      if (!inputs()[lane]) continue;
      inputs()[lane]->release();
      inputs()[lane]->schedule({}, is_awaited && lane == awaited_);
    }
  }
  [[nodiscard]] std::string awaited() const override {
    return inputs()[awaited_] ? inputs()[awaited_]->awaited() : "";
  }

 protected:
  std::optional<Draft> make(int64_t /*tasks*/) override {
    for (std::optional<size_t> lane; bytes_ < window_bytes_ && (lane = cutter_.next_lane());) {
      if (!cutter_.needs_block(*lane)) {
        cut(*lane);
        continue;
      }
      awaited_ = *lane;
      if (!read_block(awaited_)) return std::nullopt;
    }
    if (window_.pieces.empty()) {
      end();
      if (given_ > 0) return std::nullopt;  // or else one task still tells the schema
    }
    const int64_t number = window_.from.notes[0];
    Draft::Job job = derived().job(
        std::move(window_.pieces),
        {.schema = has_ended() ? encoded(empty_.get()) : std::nullopt, .bytes = bytes_},
        std::move(window_.from));
    job.inputs = std::move(window_.inputs);
    begin_window(number + 1);
    return Draft{{std::move(job)}, given_++, number, /*is_of_one_task=*/true, /*gathers=*/true};
  }

 private:
  struct Lane {
    Place place;  // of its block, or of the next
    sched::Slice block;
  };

  void begin_window(int64_t number) {
    window_ = {.from = {.notes = cutter_.notes(number)}};
    for (const Lane& lane : lanes_) window_.from.inputs.push_back(lane.place);
    bytes_ = 0;
  }

  /// Returns false if it must wait.
  bool read_block(size_t lane) {
    inputs()[lane]->release();
    sched::SliceQueue& blocks = inputs()[lane]->output();
    if (!blocks.empty()) {
      const sched::Slice& block = lanes_[lane].block = blocks.pop();
      lanes_[lane].place = block.start();
      const __int128_t bytes = Block::of(block).decoded_bytes;
      cutter_.give_block(lane, block.rows,
                         static_cast<int64_t>(bytes * block.rows / block.block->rows));
    } else if (blocks.closed()) {
      if (const Schema schema = end_input(lane); schema && given_ == 0 && window_.pieces.empty())
        empty_.add(schema);
      cutter_.end(lane);
    } else {
      return false;
    }
    return true;
  }

  void cut(size_t index) {
    Lane& lane = lanes_[index];
    const WindowCutter::Run run = cutter_.cut(index);
    bytes_ += run.bytes;
    if (run.rows > 0) {
      window_.inputs.push_back({lane.block.block, lane.block.first + run.first, run.rows});
      window_.pieces.push_back(Block::piece_of(window_.inputs.back()));
    }
    if (cutter_.needs_block(index)) lane.place = std::exchange(lane.block, {}).end();
  }

  int64_t window_bytes_;
  WindowCutter cutter_;
  std::vector<Lane> lanes_;
  size_t awaited_ = 0;
  Draft::Job window_;
  int64_t bytes_ = 0;
  int64_t given_ = 0;
  WidestSchema empty_;
};

}  // namespace

std::unique_ptr<Supply> mixer_supply(const Derived& derived, Derivation& derivation) {
  const auto* shuffle = std::get_if<ShuffleStream>(&derived.input().derivation);
  if (shuffle == nullptr) return nullptr;
  derivation = MixWindow{shuffle->seed};
  return std::make_unique<Mixer>(derived, *shuffle);
}

}  // namespace headrace::cluster
