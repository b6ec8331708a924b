#include "engine/spiller.h"

#include <arrow/table.h>

#include "block/ipc.h"
#include "engine/protocol.h"

namespace headrace {

void Spiller::spill(const sched::Piece& piece, Callback callback) {
  jobs_.push_back({piece, std::move(callback)});
  const auto bytes = storage_.arena().at({piece.extent->range().offset, piece.block_bytes});
  thread_.submit([this, bytes, parked = storage_.parked(piece.extent->range().offset),
                  first = piece.first, rows = piece.rows] {
    Placed placed{.rows = rows};
    sched::Failure failure;
    try {
      const EncodedBlock block(
          *(parked ? parked : decode_block(bytes, nullptr))->Slice(first, rows));
      placed.size = block.size();
      placed.region = file_.allocate(block.size());
      block.write_to(placed.region->file(), placed.region->range().offset);
    } catch (const std::exception& error) {
      failure = protocol::Problem::of(error).failure();
    }
    loop_.post([this, placed = std::move(placed), failure = std::move(failure)] {
      const Job job = std::move(jobs_.front());
      jobs_.pop_front();
      if (!failure) storage_.note_spill(placed.size);
      job.callback(placed, failure);
    });
  });
}

}  // namespace headrace
