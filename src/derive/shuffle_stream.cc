#include <arrow/table.h>

#include <algorithm>

#include "block/gather.h"
#include "block/permutation.h"
#include "block/schema.h"
#include "derive/operations.h"
#include "derive/window_cutter.h"
#include "io/source.h"

namespace headrace {
namespace {

constexpr int64_t kSmallestMixedBlock = 1024;

struct Window {
  Waypoint start;
  std::vector<Table> pieces;
  int64_t rows = 0;
  int64_t bytes = 0;
};

/// `meanwhile` is told after each block how many have been emitted, and how many the window has.
void mix(Window window, int64_t first_block, uint64_t seed, const Workshop& workshop,
         const std::function<void(int64_t, int64_t)>& meanwhile) {
  WidestSchema schema(workshop.input_name());
  if (workshop.schema) schema.add(workshop.schema);
  for (const Table& piece : window.pieces) schema.add(piece->schema());
  std::vector<RowSource> sources;
  std::vector<int64_t> ends;
  for (const Table& piece : std::exchange(window.pieces, {})) {
    for (Table& part : in_single_pieces(conform(piece, schema.get()))) {
      ends.push_back((ends.empty() ? 0 : ends.back()) + part->num_rows());
      sources.emplace_back(std::move(part));
    }
  }
  const int64_t block_bytes =
      std::min(workshop.block_bytes, std::max(window.bytes / kFewestBlocks, kSmallestMixedBlock));
  const int64_t blocks = std::min(divide_up(window.bytes, block_bytes), window.rows);
  const Permutation order(window.rows, random_at(seed, window.start.notes[0]));
  std::vector<RowRef> rows;
  for (int64_t block = first_block; block < blocks; ++block) {
    rows.clear();
    const int64_t end = part_start(window.rows, blocks, block + 1);
    for (int64_t at = part_start(window.rows, blocks, block); at < end; ++at) {
      const int64_t row = order[at];
      const int64_t source = std::ranges::upper_bound(ends, row) - ends.begin();
      rows.push_back({&sources[source], row - (source > 0 ? ends[source - 1] : 0)});
    }
    window.start.notes[1] = block;
    workshop.mark(window.start.notes, window.start.inputs);
    workshop.emit_gathered(schema.get(), rows);
    meanwhile(block + 1 - first_block, blocks);
  }
}

class StreamShuffler {
 public:
  StreamShuffler(const ShuffleStream& operation, const Workshop& workshop)
      : workshop_(workshop),
        seed_(operation.seed.in_epoch(workshop.epoch)),
        window_bytes_(operation.window_bytes),
        cutter_(operation, workshop.inputs, seed_, workshop.resumed) {
    for (const Opening& opening : cutter_.openings()) lanes_.push_back({workshop.open(opening)});
  }

  Schema run() {
    Window next = begin_window(workshop_.note(0));
    for (int64_t first_block = workshop_.note(1);; first_block = 0) {
      fill(next, window_bytes_);
      if (next.rows == 0) break;
      Window full = std::move(next);
      next = begin_window(full.start.notes[0] + 1);
      // Filling the next window meanwhile lets reading and consuming overlap.
      mix(std::move(full), first_block, seed_, workshop_,
          [&](int64_t done, int64_t blocks) { fill(next, window_bytes_ / blocks * done); });
    }
    WidestSchema widest(workshop_.input_name());
    for (const Lane& lane : lanes_) {
      if (const Schema schema = lane.input->schema()) widest.add(schema);
    }
    return widest.get();
  }

 private:
  struct Lane {
    std::unique_ptr<Upstream> input;
    Table block;
  };

  Window begin_window(int64_t number) {
    Window window{.start = {.notes = cutter_.notes(number)}};
    for (size_t lane = 0; lane < lanes_.size(); ++lane) {
      window.start.inputs.push_back(lanes_[lane].input->place_of(cutter_.block_row(lane)));
    }
    return window;
  }

  void read_block(size_t index) {
    Lane& lane = lanes_[index];
    lane.block = lane.input->next();
    if (!lane.block) return cutter_.end(index);
    const int64_t bytes = std::max(byte_size(*lane.block), lane.block->num_rows());
    cutter_.give_block(index, lane.block->num_rows(), bytes);
    if (charged_ == nullptr) charged_ = lane.input.get();
    if (bytes_read_ / 2 < window_bytes_) charged_->hold(bytes_read_ += bytes);
  }

  void fill(Window& window, int64_t bytes) {
    for (std::optional<size_t> lane; window.bytes < bytes && (lane = cutter_.next_lane());) {
      if (cutter_.needs_block(*lane)) {
        read_block(*lane);
        continue;
      }
      const WindowCutter::Run run = cutter_.cut(*lane);
      Table& block = lanes_[*lane].block;
      if (run.rows > 0) window.pieces.push_back(block->Slice(run.first, run.rows));
      window.rows += run.rows;
      window.bytes += run.bytes;
      if (cutter_.needs_block(*lane)) block = nullptr;
    }
  }

  const Workshop& workshop_;
  uint64_t seed_;
  int64_t window_bytes_;
  WindowCutter cutter_;
  std::vector<Lane> lanes_;
  Upstream* charged_ = nullptr;  // for both windows
  int64_t bytes_read_ = 0;
};

}  // namespace

Schema run(const ShuffleStream& operation, const Workshop& workshop, const Emit& /*emit*/) {
  return StreamShuffler(operation, workshop).run();
}

Schema run(const MixWindow& operation, const Workshop& workshop, const Emit& /*emit*/) {
  const std::unique_ptr<Upstream> input = workshop.open({});
  Window window{.start = workshop.resumed, .bytes = workshop.input_bytes};
  while (const Table piece = input->next())
    window.rows += window.pieces.emplace_back(piece)->num_rows();
  if (window.rows > 0) {
    mix(std::move(window), workshop.note(1), operation.seed.in_epoch(workshop.epoch), workshop,
        [](int64_t /*done*/, int64_t /*blocks*/) {});
  }
  return input->schema();
}

}  // namespace headrace
