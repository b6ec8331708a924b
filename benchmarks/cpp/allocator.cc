// Taking and giving back pages, with many allocations of mixed sizes alive.

#include <arrow/buffer.h>
#include <arrow/memory_pool.h>
#include <benchmark/benchmark.h>

#include <cstring>
#include <random>
#include <vector>

#include "block/block.h"
#include "memory/page_allocator.h"
#include "memory/recycling_pool.h"

namespace headrace {
namespace {

void arena_extents(benchmark::State& state) {
  PageAllocator pages(int64_t{1} << 40);
  std::vector<std::shared_ptr<Extent>> alive(state.range(0));
  std::mt19937_64 random(state.range(0));
  for ([[maybe_unused]] auto turn : state) {
    const auto bytes = static_cast<int64_t>(random() % (8 << 20));
    alive[random() % alive.size()] = Extent::allocate(pages, bytes);
  }
  state.SetItemsProcessed(state.iterations());
}
BENCHMARK(arena_extents)->ArgName("alive")->Arg(16)->Arg(4096);

/// Each buffer is filled, since what the pool saves is the page faults of its first use.
void filled_buffers(benchmark::State& state, arrow::MemoryPool* pool) {
  const PoolActivity busy;
  for ([[maybe_unused]] auto turn : state) {
    const auto buffer = unwrap(arrow::AllocateBuffer(state.range(0) << 20, pool));
    std::memset(buffer->mutable_data(), 1, buffer->size());
    benchmark::DoNotOptimize(buffer->data());
  }
  state.SetBytesProcessed(state.iterations() * (state.range(0) << 20));
}
BENCHMARK_CAPTURE(filled_buffers, recycling, recycling_pool())->ArgName("mib")->Arg(4)->Arg(128);
BENCHMARK_CAPTURE(filled_buffers, malloc, arrow::system_memory_pool())
    ->ArgName("mib")
    ->Arg(4)
    ->Arg(128);

}  // namespace
}  // namespace headrace
