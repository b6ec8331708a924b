#include "node/parcel.h"

#include <arrow/table.h>

#include <cstring>

#include "block/ipc.h"
#include "headrace/error.h"
#include "memory/recycling_pool.h"
#include "os/file.h"

namespace headrace::cluster {
namespace {

/// Each block follows its size. Encoded blocks are whole multiples of this, so all stay aligned.
constexpr size_t kSizeBytes = sizeof(int64_t);

}  // namespace

void Spot::write(std::span<const uint8_t> bytes) const {
  if (file == nullptr) {
    std::memcpy(memory.data(), bytes.data(), bytes.size());
  } else {
    write_at(*file, {reinterpret_cast<const char*>(bytes.data()), bytes.size()}, offset,
             "a spill file");
  }
}

std::shared_ptr<arrow::Buffer> pack_parcel(std::span<const std::optional<Excerpt>> excerpts) {
  std::vector<std::optional<EncodedBlock>> blocks(excerpts.size());
  int64_t total = 0;
  const Spot* last = nullptr;  // neighbours are often of one block
  Table table;
  for (size_t index = 0; const std::optional<Excerpt>& excerpt : excerpts) {
    std::optional<EncodedBlock>& block = blocks[index++];
    total += kSizeBytes;
    if (!excerpt) continue;
    const Spot& spot = excerpt->block;
    if (last == nullptr || last->file != spot.file || last->offset != spot.offset) {
      table = spot.file != nullptr ? read_block(*spot.file, spot.offset, spot.size)
                                   : decode_block(spot.memory, nullptr);
      last = &spot;
    }
    total += block.emplace(*Rows{table, excerpt->first, excerpt->rows}.slice()).size();
  }
  std::shared_ptr<arrow::Buffer> parcel = unwrap(arrow::AllocateBuffer(total, recycling_pool()));
  std::span<uint8_t> rest = parcel->mutable_span_as<uint8_t>();
  for (const std::optional<EncodedBlock>& block : blocks) {
    const int64_t size = block ? block->size() : 0;
    std::memcpy(rest.data(), &size, kSizeBytes);
    if (block) block->copy_to(rest.subspan(kSizeBytes, size));
    rest = rest.subspan(kSizeBytes + size);
  }
  return parcel;
}

std::vector<std::span<const uint8_t>> unpack_parcel(std::span<const uint8_t> parcel, size_t count) {
  std::vector<std::span<const uint8_t>> blocks;
  for (size_t size = 0; parcel.size() >= kSizeBytes; parcel = parcel.subspan(kSizeBytes + size)) {
    std::memcpy(&size, parcel.data(), kSizeBytes);
    if (size > parcel.size() - kSizeBytes) break;
    blocks.push_back(parcel.subspan(kSizeBytes, size));
  }
  if (!parcel.empty() || blocks.size() != count) {
    throw Error(ErrorKind::kEngine, "another node has sent blocks that are damaged");
  }
  return blocks;
}

}  // namespace headrace::cluster
