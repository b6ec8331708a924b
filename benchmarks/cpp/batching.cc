// What a consumer does with blocks: decoding, cutting into batches, and shuffling.

#include <arrow/buffer.h>
#include <arrow/table.h>
#include <benchmark/benchmark.h>

#include <numeric>
#include <string>
#include <vector>

#include "block/dense.h"
#include "block/ipc.h"
#include "block/rebatcher.h"
#include "block/shuffle_buffer.h"
#include "memory/recycling_pool.h"

namespace headrace {
namespace {

constexpr int64_t kBlockBytes = 4 << 20;

Table block_of(int64_t width) {
  const int64_t rows = kBlockBytes / width / int64_t{sizeof(int64_t)};
  arrow::FieldVector fields;
  arrow::ArrayVector columns;
  for (int64_t column = 0; column < width; ++column) {
    std::vector<int64_t> values(rows);
    std::iota(values.begin(), values.end(), column);
    fields.push_back(arrow::field("c" + std::to_string(column), arrow::int64()));
    columns.push_back(dense_array(arrow::int64(), arrow::Buffer::FromVector(values), rows));
  }
  return arrow::Table::Make(arrow::schema(fields), columns);
}

void encode_and_decode(benchmark::State& state) {
  const Table block = block_of(state.range(0));
  std::vector<uint8_t> arena(EncodedBlock(*block).size());
  for ([[maybe_unused]] auto turn : state) {
    EncodedBlock(*block).copy_to(arena);
    benchmark::DoNotOptimize(decode_block(arena, nullptr));
  }
  state.SetBytesProcessed(state.iterations() * kBlockBytes);
}
BENCHMARK(encode_and_decode)->ArgName("columns")->Arg(1)->Arg(41)->Arg(1000);

void rebatch(benchmark::State& state) {
  const PoolActivity busy;
  const Table block = block_of(state.range(0));
  Rebatcher rebatcher(state.range(1), Strings::kJoin, "the benchmark");
  int64_t rows = 0;
  for ([[maybe_unused]] auto turn : state) {
    rebatcher.push(block);
    while (!rebatcher.wants_block()) rows += rebatcher.next_rows().count;
  }
  if (rebatcher.rows_taken() - rows >= state.range(1)) state.SkipWithError("rows were lost");
  state.SetBytesProcessed(state.iterations() * kBlockBytes);
}
BENCHMARK(rebatch)->ArgNames({"columns", "rows"})->ArgsProduct({{1, 41, 1000}, {32, 100000}});

void shuffle(benchmark::State& state) {
  const PoolActivity busy;
  const Table block = block_of(state.range(0));
  ShuffleBuffer buffer({.rows = state.range(1)}, 32, "the benchmark");
  while (buffer.wants_block()) buffer.push(block);
  int64_t rows = 0;
  for ([[maybe_unused]] auto turn : state) {
    while (!buffer.wants_block()) rows += buffer.draw()->num_rows();
    buffer.push(block);
  }
  state.SetItemsProcessed(rows);
  state.SetBytesProcessed(rows * kBlockBytes / block->num_rows());
}
BENCHMARK(shuffle)->ArgNames({"columns", "buffer"})->ArgsProduct({{1, 41, 1000}, {1000, 50000}});

}  // namespace
}  // namespace headrace
