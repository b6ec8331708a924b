#include "cluster/store.h"

#include <arrow/type.h>

#include "block/digest.h"
#include "block/ipc.h"

namespace headrace::cluster {

void Store::take_from(sched::SliceQueue& stream, const std::string& origin) {
  while (!stream.empty()) {
    const sched::Slice slice = stream.pop();
    const Block& block = Block::of(slice);
    const Description description = block.description.value_or(Description{});
    if (description.schema && *description.schema != last_schema) {
      last_schema = *description.schema;
      (schema ? *schema : schema.emplace(origin)).add(decode_schema(last_schema));
    }
    blocks.push_back(Block::piece_of(slice));
    rows += slice.rows;
    bytes += static_cast<int64_t>(__int128_t{description.bytes} * slice.rows / block.rows);
    digest = mix(digest, description.digest);
  }
}

protocol::Filled Store::describe() const {
  return {{.blocks = std::ssize(blocks),
           .rows = rows,
           .bytes = bytes,
           .schema = schema ? encode_schema(*schema->get()) : empty_schema},
          digest};
}

}  // namespace headrace::cluster
