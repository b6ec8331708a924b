#include "block/digest.h"

#include <arrow/array/array_base.h>
#include <arrow/array/data.h>
#include <arrow/chunked_array.h>
#include <arrow/table.h>
#include <arrow/type_traits.h>
#include <arrow/util/bit_util.h>

#include <algorithm>
#include <string_view>

#include "block/value_types.h"

namespace headrace {
namespace {

/// Shared by all the columns, though each gets its first and its last row.
constexpr int64_t kSampledCells = 256;
constexpr int64_t kSampledBytes = 64;

/// Takes both ends of a long value.
uint64_t of_bytes(const uint8_t* bytes, int64_t size) {
  const std::string_view all(reinterpret_cast<const char*>(bytes), size);
  // Saved positions hold such digests, and the standard's hash differs between libraries.
  const auto hash = [](std::string_view part) {
    uint64_t digest = part.size();
    for (size_t at = 0; at < part.size(); at += sizeof(uint64_t)) {
      uint64_t word = 0;
      part.copy(reinterpret_cast<char*>(&word), sizeof(word), at);
      digest = mix(digest, word);
    }
    return digest;
  };
  if (size <= 2 * kSampledBytes) return hash(all);
  return mix(mix(size, hash(all.substr(0, kSampledBytes))), hash(all.substr(size - kSampledBytes)));
}

uint64_t of_cell(const arrow::ArrayData& data, int64_t row);

uint64_t of_list(const arrow::ArrayData& data, int64_t first, int64_t end) {
  if (first == end) return 0;
  const arrow::ArrayData& items = *data.child_data[0];
  const uint64_t digest = mix(end - first, of_cell(items, first));
  // Not the last item too, which would double the cost at each level of nesting.
  return items.child_data.empty() ? mix(digest, of_cell(items, end - 1)) : digest;
}

template <class Offset>
uint64_t of_run(const arrow::ArrayData& data, int64_t row) {
  const Offset* ends = data.GetValues<Offset>(1) + row;
  if (!data.child_data.empty()) return of_list(data, ends[0], ends[1]);
  return ends[0] == ends[1] ? 0 : of_bytes(data.buffers[2]->data() + ends[0], ends[1] - ends[0]);
}

uint64_t of_cell(const arrow::ArrayData& data, int64_t row) {
  const int64_t at = data.offset + row;
  const auto bit = [&](int buffer) {
    return arrow::bit_util::GetBit(data.buffers[buffer]->data(), at);
  };
  if (!data.buffers.empty() && data.buffers[0] && !bit(0)) return 1;
  const arrow::DataType* type = &storage_of(*data.type);
  switch (type->id()) {
    case arrow::Type::BOOL:
      return bit(1) ? 3 : 2;
    case arrow::Type::STRING:
    case arrow::Type::BINARY:
    case arrow::Type::LIST:
    case arrow::Type::MAP:
      return of_run<int32_t>(data, row);
    case arrow::Type::LARGE_STRING:
    case arrow::Type::LARGE_BINARY:
    case arrow::Type::LARGE_LIST:
      return of_run<int64_t>(data, row);
    case arrow::Type::FIXED_SIZE_LIST: {
      const int64_t size = static_cast<const arrow::FixedSizeListType*>(type)->list_size();
      return of_list(data, at * size, (at + 1) * size);
    }
    case arrow::Type::STRUCT: {
      uint64_t digest = 0;
      for (const auto& child : data.child_data) digest = mix(digest, of_cell(*child, at));
      return digest;
    }
    default: {
      const int64_t width = arrow::is_fixed_width(type->id()) ? type->byte_width() : 0;
      return width > 0 ? of_bytes(data.buffers[1]->data() + (at * width), width) : 0;
    }
  }
}

}  // namespace

uint64_t mix(uint64_t digest, uint64_t value) {
  const uint64_t product = (digest + 0x9e3779b97f4a7c15) * 0xbf58476d1ce4e5b9 + value;
  return product ^ (product >> 31);
}

uint64_t sample_digest(const arrow::Table& table) {
  const int64_t rows = table.num_rows();
  const int64_t samples =
      std::min(std::max<int64_t>(kSampledCells / std::max(table.num_columns(), 1), 2), rows);
  uint64_t digest = rows;
  for (const auto& column : table.columns()) {
    int chunk = 0;
    int64_t chunk_start = 0;
    for (int64_t sample = 0; sample < samples; ++sample) {
      const int64_t row = sample * (rows - 1) / std::max<int64_t>(samples - 1, 1);
      while (row >= chunk_start + column->chunk(chunk)->length()) {
        chunk_start += column->chunk(chunk++)->length();
      }
      digest = mix(digest, of_cell(*column->chunk(chunk)->data(), row - chunk_start));
    }
  }
  return digest;
}

}  // namespace headrace
