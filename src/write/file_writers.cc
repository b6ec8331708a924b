#include "write/file_writers.h"

#include <arrow/buffer.h>
#include <arrow/io/interfaces.h>
#include <arrow/table.h>

#include <algorithm>
#include <deque>

#include "block/schema.h"
#include "os/interrupt.h"

namespace headrace {
namespace {

constexpr size_t kLocalOutputThreads = 4;
constexpr size_t kRemoteOutputThreads = 16;
/// Small parts are limited by their number, since each may be a file that is open.
constexpr size_t kSpareJobs = 32;
constexpr int64_t kLeastRoomForAPart = 4 << 20;
/// A stream that uploads in the background sets no limit to what waits, except at a flush.
constexpr int64_t kMostUnflushedBytes = 32 << 20;

Table as_one_table(std::vector<Table> tables, const Schema& schema) {
  std::vector<arrow::ArrayVector> chunks(schema->num_fields());
  int64_t rows = 0;
  for (Table& table : tables) {
    table = conform(table, schema);
    rows += table->num_rows();
    for (int i = 0; i < schema->num_fields(); ++i) {
      const arrow::ArrayVector& more = table->column(i)->chunks();
      chunks[i].insert(chunks[i].end(), more.begin(), more.end());
    }
  }
  arrow::ChunkedArrayVector columns;
  for (int i = 0; i < schema->num_fields(); ++i) {
    columns.push_back(
        std::make_shared<arrow::ChunkedArray>(std::move(chunks[i]), schema->field(i)->type()));
  }
  return arrow::Table::Make(schema, std::move(columns), rows);
}

}  // namespace

class FileWriters::File {
 public:
  File(std::string path, std::string name, Schema schema, std::unique_ptr<PartJoiner> joiner,
       std::function<void()> on_closed)
      : name(std::move(name)),
        schema(std::move(schema)),
        path_(std::move(path)),
        joiner_(std::move(joiner)),
        on_closed_(std::move(on_closed)) {}
  File(const File&) = delete;
  File& operator=(const File&) = delete;
  ~File() {
    if (out_) std::ignore = out_->Abort();
  }

  void write(const FileSystem& files, const FileFormat& format, const Bytes& part) {
    if (!out_) {
      out_ = files.create(path_);
      put(format.preamble(schema));
    }
    put(joiner_->add(part));
  }

  void close() {
    if (joiner_) {
      put(joiner_->finish());
      while (const Bytes more = joiner_->rest()) put(more);
      joiner_ = nullptr;
      check(out_->Close(), "cannot write " + name);
      out_ = nullptr;
    }
    on_closed_();
  }

  const std::string name;
  const Schema schema;
  std::deque<uint64_t> queue;  // its jobs, in order
  bool is_writing = false;     // whether a thread has the right to call the methods

 private:
  void put(const Bytes& bytes) {
    if (!bytes || bytes->size() == 0) return;
    if (unflushed_ >= kMostUnflushedBytes) {
      check(out_->Flush(), "cannot write " + name);
      unflushed_ = 0;
    }
    // By address, so that the stream copies what it keeps: a part's buffer has much unused room.
    check(out_->Write(bytes->data(), bytes->size()), "cannot write " + name);
    unflushed_ += bytes->size();
  }

  std::string path_;
  std::unique_ptr<PartJoiner> joiner_;
  std::function<void()> on_closed_;
  std::shared_ptr<arrow::io::OutputStream> out_;
  int64_t unflushed_ = 0;
};

FileWriters::FileWriters(const FileSystem& files, const FileFormat& format, int threads,
                         int64_t most_bytes, Notices notices)
    : files_(files),
      format_(format),
      threads_(threads),
      most_bytes_(most_bytes),
      notices_(std::move(notices)),
      output_("headrace-output", files.is_remote() ? kRemoteOutputThreads : kLocalOutputThreads),
      encoders_("headrace-encode", threads) {}

FileWriters::~FileWriters() { stop_ = true; }

std::shared_ptr<FileWriters::File> FileWriters::begin(std::string path, std::string name,
                                                      Schema schema,
                                                      std::function<void()> on_closed) {
  return std::make_shared<File>(std::move(path), std::move(name), std::move(schema),
                                format_.joiner(), std::move(on_closed));
}

void FileWriters::append(const std::shared_ptr<File>& file, std::vector<Table> tables,
                         int64_t bytes, bool ends_file) {
  largest_part_ = std::max({largest_part_, bytes, kLeastRoomForAPart});
  // One part for each thread, and one that is being written.
  const int64_t room = std::min(most_bytes_, (threads_ + 1) * largest_part_);
  std::unique_lock lock(mutex_);
  wait_until(lock, [&] {
    return jobs_.empty() || (bytes_ + bytes <= room && jobs_.size() < threads_ + kSpareJobs);
  });
  const uint64_t id = next_job_++;
  jobs_[id] = {file, bytes, ends_file};
  bytes_ += bytes;
  file->queue.push_back(id);
  lock.unlock();
  if (tables.empty()) return mark_encoded(id, nullptr);
  encoders_.submit([this, id, file, tables = std::move(tables)]() mutable {
    run([&] { encode(id, *file, std::move(tables)); });
  });
}

void FileWriters::adopt(std::string name, std::function<void()> on_closed) {
  append(std::make_shared<File>("", std::move(name), nullptr, nullptr, std::move(on_closed)), {}, 0,
         /*ends_file=*/true);
}

void FileWriters::wait() {
  std::unique_lock lock(mutex_);
  wait_until(lock, [this] { return jobs_.empty(); });
}

void FileWriters::throw_if_failed() {
  const std::scoped_lock lock(mutex_);
  if (failure_) std::rethrow_exception(failure_);
}

void FileWriters::wait_until(std::unique_lock<std::mutex>& lock,
                             const std::function<bool()>& is_done) {
  using Clock = std::chrono::steady_clock;
  auto explain_at = Clock::now() + notices_.stall;
  size_t jobs = jobs_.size();
  while (!changed_.wait_for(lock, kInterruptInterval, [&] { return failure_ || is_done(); })) {
    if (std::exchange(jobs, jobs_.size()) != jobs_.size()) {
      explain_at = Clock::now() + notices_.stall;
    }
    const std::string oldest = jobs_.begin()->second.file->name;
    lock.unlock();
    throw_if_interrupted();
    if (Clock::now() >= explain_at) {
      explain_at = Clock::time_point::max();
      notices_.warn("The write is still waiting for " + oldest + ".");
    }
    lock.lock();
  }
  if (failure_) std::rethrow_exception(failure_);
}

void FileWriters::run(const std::function<void()>& work) {
  try {
    if (!stop_) work();
  } catch (...) {
    const std::scoped_lock lock(mutex_);
    if (!failure_) failure_ = std::current_exception();
    stop_ = true;
    changed_.notify_all();
  }
}

void FileWriters::encode(uint64_t id, const File& file, std::vector<Table> tables) {
  Bytes encoded = format_.encode(as_one_table(std::move(tables), file.schema), stop_);
  mark_encoded(id, std::move(encoded));
}

void FileWriters::mark_encoded(uint64_t id, Bytes encoded) {
  const std::scoped_lock lock(mutex_);
  Job& job = jobs_.at(id);
  job.is_encoded = true;
  job.encoded = std::move(encoded);
  if (job.file->queue.front() != id || std::exchange(job.file->is_writing, true)) return;
  output_.submit([this, file = job.file] { run([&] { write_ready_parts(*file); }); });
}

void FileWriters::write_ready_parts(File& file) {
  std::unique_lock lock(mutex_);
  while (!stop_ && !file.queue.empty() && jobs_.at(file.queue.front()).is_encoded) {
    Job& job = jobs_.at(file.queue.front());
    lock.unlock();
    if (job.encoded) file.write(files_, format_, std::exchange(job.encoded, nullptr));
    if (job.ends_file) file.close();
    lock.lock();
    bytes_ -= job.bytes;
    jobs_.erase(file.queue.front());
    file.queue.pop_front();
    changed_.notify_all();
  }
  file.is_writing = false;
}

}  // namespace headrace
