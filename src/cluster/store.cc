#include "cluster/store.h"

#include <arrow/type.h>

#include "block/digest.h"
#include "block/ipc.h"

namespace headrace::cluster {

bool BlocksSchema::add(const Block& block, const std::string& origin) {
  const auto before = std::exchange(last_, block.schema);
  if (before && (before == last_ || *before == *last_)) return false;
  return (widest_ ? *widest_ : widest_.emplace(origin)).add(decode_schema(*last_));
}

void Store::take_from(sched::SliceQueue& stream, const std::string& origin) {
  while (!stream.empty()) {
    const sched::Slice slice = stream.pop();
    const Block& block = Block::of(slice);
    schema.add(block, origin);
    blocks.push_back(Block::piece_of(slice));
    lots.push_back(block.lot);
    rows += slice.rows;
    bytes += static_cast<int64_t>(__int128_t{block.decoded_bytes} * slice.rows / block.rows);
    digest = mix(digest, block.digest);
  }
}

protocol::Filled Store::describe() const {
  return {{.blocks = std::ssize(blocks),
           .rows = rows,
           .bytes = bytes,
           .schema = schema.get() ? encode_schema(*schema.get()) : empty_schema},
          digest};
}

}  // namespace headrace::cluster
