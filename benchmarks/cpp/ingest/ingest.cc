// The ingest jobs through the C++ API, and as the same loops with no engine.
//
// Usage: cpp_ingest headrace|floor JOB ROWS|FOLDER. It prints the seconds and the consumers' tally.

#include <arrow/io/file.h>
#include <arrow/util/crc32.h>
#include <headrace/headrace.h>
#include <parquet/arrow/reader.h>
#include <sched.h>

#include <algorithm>
#include <atomic>
#include <chrono>
#include <filesystem>
#include <future>
#include <iostream>
#include <numeric>
#include <span>
#include <string>
#include <vector>

namespace {

using headrace::data::Batch;

constexpr int64_t kValuesPerPage = 512;
constexpr int kParquetConsumers = 4;
constexpr int64_t kParquetBatchRows = 256;

struct Tally {
  int64_t rows = 0;
  int64_t total = 0;

  void operator+=(const Tally& more) {
    rows += more.rows;
    total += more.total;
  }
};

struct TensorJob {
  std::vector<int64_t> shape;
  int doublings = 0;
  int consumers = 0;
  std::optional<int64_t> batch_rows;

  [[nodiscard]] int64_t width() const {
    return std::reduce(shape.begin(), shape.end(), int64_t{1}, std::multiplies());
  }
};

// ---- The user's side, which is the same with and without the engine

[[gnu::noinline]] void double_values(std::span<int64_t> values) {
  for (int64_t& value : values) value *= 2;
}

/// Reads one value in every page of every row.
Tally tally_pages(std::span<const int64_t> values, int64_t width) {
  Tally tally{std::ssize(values) / width};
  for (int64_t row = 0; row < tally.rows; ++row) {
    for (int64_t at = 0; at < width; at += kValuesPerPage)
      tally.total += values[(row * width) + at];
  }
  return tally;
}

Tally tally_blobs(const Batch& batch) {
  constexpr size_t kTail = 64;
  Tally tally{batch.num_rows()};
  auto label = batch.values<int64_t>("label").begin();
  for (const std::string_view blob : batch.strings("image")) {
    const std::string_view tail = blob.substr(blob.size() - kTail);
    tally.total += arrow::internal::crc32(blob.size() + *label++, tail.data(), tail.size());
  }
  return tally;
}

Tally in_threads(int count, const std::function<Tally(int)>& loop) {
  std::vector<std::future<Tally>> threads;
  threads.reserve(count);
  for (int rank = 0; rank < count; ++rank)
    threads.push_back(std::async(std::launch::async, loop, rank));
  Tally all;
  for (std::future<Tally>& thread : threads) all += thread.get();
  return all;
}

// ---- Headrace

Tally consume(const headrace::data::Dataset& rows, int consumers, bool equal,
              std::optional<int64_t> batch_rows, const std::function<Tally(const Batch&)>& use) {
  const auto shards = rows.streaming_split(consumers, {.equal = equal});
  const Tally all = in_threads(consumers, [&](int rank) {
    Tally tally;
    for (const Batch& batch : shards[rank].iter_batches({.batch_size = batch_rows}))
      tally += use(batch);
    return tally;
  });
  std::cerr << rows.stats().to_string();
  return all;
}

Tally tensors_with_engine(const TensorJob& job, int64_t count) {
  auto rows = headrace::data::range_tensor(count, job.shape);
  for (int step = 0; step < job.doublings; ++step) {
    rows = rows.map_batches(
        [](Batch& batch) { double_values(batch.mutable_values<int64_t>("data")); });
  }
  return consume(rows, job.consumers, /*equal=*/true, job.batch_rows, [&](const Batch& batch) {
    return tally_pages(batch.values<int64_t>("data"), job.width());
  });
}

// ---- The floor: each core makes a batch and consumes it. Nothing is handed over or kept in order.

int cores() {
  cpu_set_t allowed;
  return sched_getaffinity(0, sizeof(allowed), &allowed) == 0 ? CPU_COUNT(&allowed) : 1;
}

Tally tensors_alone(const TensorJob& job, int64_t count) {
  constexpr int64_t kCachedBytes = 4 << 20;
  const int64_t width = job.width();
  const int64_t block_rows = kCachedBytes / (width * int64_t{sizeof(int64_t)});
  const int64_t batch_rows = job.batch_rows.value_or(block_rows);
  std::atomic<int64_t> next = 0;
  return in_threads(cores(), [&](int /*rank*/) {
    Tally tally;
    std::vector<int64_t> batch(batch_rows * width);
    for (int64_t first = 0; (first = next.fetch_add(batch_rows)) < count;) {
      const int64_t rows = std::min(batch_rows, count - first);
      for (int64_t done = 0; done < rows; done += block_rows) {
        const auto block =
            std::span(batch).subspan(done * width, std::min(block_rows, rows - done) * width);
        for (int64_t row = 0; row * width < std::ssize(block); ++row) {
          std::ranges::fill(block.subspan(row * width, width), first + done + row);
        }
        for (int step = 0; step < job.doublings; ++step) double_values(block);
      }
      tally += tally_pages(std::span(batch).first(rows * width), width);
    }
    return tally;
  });
}

Tally parquet_alone(const std::filesystem::path& folder) {
  const std::vector<std::filesystem::path> paths(std::filesystem::directory_iterator(folder), {});
  std::atomic<size_t> next = 0;
  return in_threads(cores(), [&](int /*rank*/) {
    Tally tally;
    for (size_t index = 0; (index = next++) < paths.size();) {
      const auto file = arrow::io::ReadableFile::Open(paths[index]).ValueOrDie();
      const auto reader = parquet::arrow::OpenFile(file, arrow::default_memory_pool()).ValueOrDie();
      reader->set_batch_size(kParquetBatchRows);
      const auto batches = reader->GetRecordBatchReader().ValueOrDie();
      for (const auto& batch : *batches) tally += tally_blobs(batch.ValueOrDie());
    }
    return tally;
  });
}

Tally run(bool with_engine, const std::string& job, const std::string& input) {
  if (job == "parquet_split") {
    if (!with_engine) return parquet_alone(input);
    return consume(headrace::data::read_parquet(input), kParquetConsumers, /*equal=*/false,
                   kParquetBatchRows, tally_blobs);
  }
  if (job != "check_ingest" && job != "bulk_ingest") throw std::invalid_argument("no job " + job);
  const TensorJob tensors = job == "check_ingest" ? TensorJob{{80, 80, 4}, 2, 1, std::nullopt}
                                                  : TensorJob{{1280}, 1, 4, 4096};
  return (with_engine ? tensors_with_engine : tensors_alone)(tensors, std::stoll(input));
}

}  // namespace

int main(int count, char** words) try {
  const std::vector<std::string> arguments(words + 1, words + count);
  const auto start = std::chrono::steady_clock::now();
  const Tally tally = run(arguments.at(0) != "floor", arguments.at(1), arguments.at(2));
  const std::chrono::duration<double> seconds = std::chrono::steady_clock::now() - start;
  std::cout << seconds.count() << ' ' << tally.rows << ' ' << tally.total << '\n';
  return 0;
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
