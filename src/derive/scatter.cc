// The steps by which several machines share a sort.

#include <arrow/array/array_binary.h>
#include <arrow/array/builder_binary.h>
#include <arrow/table.h>

#include <algorithm>
#include <deque>

#include "block/row_keys.h"
#include "derive/operations.h"

namespace headrace {
namespace {

std::vector<std::string> read_splitters(const Workshop& workshop) {
  const std::shared_ptr<arrow::Array> column = only_chunk(*workshop.open({1})->next()->column(0));
  std::vector<std::string> splitters;
  for (const auto key : static_cast<const arrow::LargeBinaryArray&>(*column)) {
    splitters.emplace_back(key.value_or(""));
  }
  return splitters;
}

/// Emits each range's rows in blocks of about the workshop's size.
void emit_ranges(const std::vector<std::vector<RowRef>>& ranges, const Schema& schema,
                 int64_t row_bytes, const Workshop& workshop) {
  const auto most = static_cast<size_t>(std::max<int64_t>(workshop.block_bytes / row_bytes, 1));
  for (int64_t range = 0; range < std::ssize(ranges); ++range) {
    for (std::span<const RowRef> rest = ranges[range]; !rest.empty();) {
      const std::span<const RowRef> rows = rest.first(std::min(most, rest.size()));
      workshop.mark({range}, {});
      workshop.emit_gathered(schema, rows);
      rest = rest.subspan(rows.size());
    }
  }
}

}  // namespace

Schema run(const FindSplitters& operation, const Workshop& workshop, const Emit& emit) {
  const std::unique_ptr<Upstream> input = workshop.open({});
  std::vector<std::string> sample;
  while (const Table block = input->next()) {
    const RowKeys keys(*block, operation.keys, workshop.input_name());
    for (int64_t row = 0; row < keys.size(); ++row) sample.emplace_back(keys[row]);
  }
  std::ranges::sort(sample);
  arrow::LargeBinaryBuilder splitters;
  for (int64_t part = 1; part < operation.parts; ++part) {
    check(splitters.Append(sample.at(part * std::ssize(sample) / operation.parts)));
  }
  Schema schema = arrow::schema({arrow::field("key", arrow::large_binary())});
  emit({arrow::Table::Make(schema, {unwrap(splitters.Finish())})});
  return schema;
}

Schema run(const Scatter& operation, const Workshop& workshop, const Emit& /*emit*/) {
  const bool by_lot = operation.keys.empty();
  const std::vector<std::string> splitters =
      by_lot ? std::vector<std::string>() : read_splitters(workshop);
  const uint64_t seed = operation.seed.in_epoch(workshop.epoch);
  const std::unique_ptr<Upstream> input = workshop.open({});
  std::deque<RowSource> sources;
  std::vector<std::vector<RowRef>> ranges(operation.parts);
  int64_t rows = 0;
  int64_t bytes = 0;
  while (Table block = input->next()) {
    if (by_lot) block = with_lots(block, seed, workshop.first_row + rows);
    bytes += byte_size(*block);
    for (Table& piece : in_single_pieces(block)) {
      std::optional<RowKeys> keys;
      if (!by_lot) keys.emplace(*piece, operation.keys, workshop.input_name());
      const RowSource& source = sources.emplace_back(std::move(piece));
      for (int64_t row = 0; row < source.table()->num_rows(); ++row, ++rows) {
        const auto range =
            keys ? std::ranges::upper_bound(splitters, (*keys)[row], std::less<>()) -
                       splitters.begin()
                 : static_cast<int64_t>((__uint128_t{random_at(seed, workshop.first_row + rows)} *
                                         operation.parts) >>
                                        64U);
        ranges[range].push_back({&source, row});
      }
    }
  }
  if (rows == 0) return nullptr;
  Schema schema = sources.front().table()->schema();
  emit_ranges(ranges, schema, std::max<int64_t>(bytes / rows, 1), workshop);
  return schema;
}

}  // namespace headrace
