#pragma once

#include <arrow/array/array_primitive.h>
#include <arrow/io/memory.h>
#include <arrow/table.h>
#include <gtest/gtest.h>
#include <parquet/arrow/reader.h>

#include <atomic>
#include <map>
#include <mutex>
#include <numeric>

#include "headrace/error.h"
#include "io/file_system.h"
#include "io/parquet_writer.h"
#include "write/bundle_writer.h"
#include "write/intake.h"
#include "write/write_options.h"

namespace headrace {

using Contents = std::map<std::string, std::string>;

/// Files in memory, with a hook before each request. As an object store, it shows a file at its
/// Close, or at its destruction if it was not aborted.
class FakeFiles final : public FileSystem {
 public:
  explicit FakeFiles(bool is_store) : is_store_(is_store) {}

  std::function<void(std::string_view)> before = [](std::string_view /*request*/) {};
  std::function<void()> before_removal = [] {};
  mutable Contents contents;  // free to use while no write is under way

  [[nodiscard]] bool is_remote() const override { return true; }
  [[nodiscard]] bool publishes_on_close() const override { return is_store_; }
  [[nodiscard]] std::string name_of(const std::string& path) const override { return path; }
  void make_folder(const std::string& /*path*/) const override { before("make_folder"); }

  [[nodiscard]] std::optional<FileEntry> find(const std::string& path) const override {
    const auto lock = request("find");
    if (!contents.contains(path)) return std::nullopt;
    return FileEntry{path, std::ssize(contents.at(path))};
  }

  [[nodiscard]] std::vector<FileEntry> list(const std::string& folder,
                                            bool /*with_hidden*/) const override {
    const auto lock = request("list");
    std::vector<FileEntry> entries;
    for (const auto& [path, bytes] : contents) {
      if (path.starts_with(folder + "/")) entries.push_back({path, std::ssize(bytes)});
    }
    return entries;
  }

  [[nodiscard]] std::shared_ptr<arrow::io::RandomAccessFile> open(
      const FileEntry& file) const override {
    const auto lock = request("open");
    return std::make_shared<arrow::io::BufferReader>(
        arrow::Buffer::FromString(contents.at(file.path)));
  }

  [[nodiscard]] std::shared_ptr<arrow::io::OutputStream> create(
      const std::string& path) const override {
    const auto lock = request("create");
    if (!is_store_) contents[path] = "";
    return std::make_shared<Output>(*this, path);
  }

  void move(const std::string& from, const std::string& to) const override {
    const auto lock = request("move");
    if (!contents.contains(from)) throw Error(ErrorKind::kNotFound, from);
    contents[to] = contents.extract(from).mapped();
  }

  void remove(const FileEntry& entry) const override {
    before_removal();
    const std::scoped_lock lock(mutex_);
    std::erase_if(contents, [&](const auto& file) {
      return entry.is_folder ? file.first.starts_with(entry.path + "/") : file.first == entry.path;
    });
  }

 private:
  class Output final : public arrow::io::OutputStream {
   public:
    Output(const FakeFiles& files, std::string path) : files_(files), path_(std::move(path)) {}
    ~Output() override { EXPECT_TRUE(closed_) << path_ << " would be shown, cut short"; }

    arrow::Status Write(const void* data, int64_t size) override {
      files_.before("write");
      bytes_.append(static_cast<const char*>(data), size);
      return arrow::Status::OK();
    }
    arrow::Status Close() override {
      const auto lock = files_.request("close");
      files_.contents[path_] = bytes_;
      return Abort();
    }
    arrow::Status Abort() override {
      closed_ = true;
      return arrow::Status::OK();
    }
    [[nodiscard]] arrow::Result<int64_t> Tell() const override { return std::ssize(bytes_); }
    [[nodiscard]] bool closed() const override { return closed_; }

   private:
    const FakeFiles& files_;
    std::string path_;
    std::string bytes_;
    bool closed_ = false;
  };

  std::unique_lock<std::mutex> request(std::string_view name) const {
    before(name);
    return std::unique_lock(mutex_);
  }

  bool is_store_;
  mutable std::mutex mutex_;
};

/// Ids that count up, and a key `k` of each id modulo `keys`.
inline Table rows(int64_t first, int64_t count, int64_t keys = 1) {
  std::vector<int64_t> ids(count);
  std::iota(ids.begin(), ids.end(), first);
  std::vector<int64_t> key = ids;
  for (int64_t& value : key) value %= keys;
  const auto array = [&](std::vector<int64_t> values) {
    return std::make_shared<arrow::Int64Array>(count, arrow::Buffer::FromVector(std::move(values)));
  };
  return arrow::Table::Make(arrow::schema({{"id", arrow::int64()}, {"k", arrow::int64()}}),
                            arrow::ArrayVector{array(ids), array(key)});
}

inline std::vector<Table> blocks(int count, int64_t size, int64_t keys = 1) {
  std::vector<Table> tables;
  tables.reserve(count);
  for (int i = 0; i < count; ++i) tables.push_back(rows(i * size, size, keys));
  return tables;
}

inline WriteOptions small_options(int threads) {
  return {.destination = {"out", "id"},
          .cut = {.min_file_bytes = 8000, .part_bytes = 1600},
          .name_file = [](const std::string&,
                          int64_t index) { return std::to_string(100'000 + index); },
          .threads = threads};
}

/// Each block is a bundle, whose first attempt is taken to be lost.
inline Delegates writing_twice(const NextBlock& next, const FileSystem& files,
                               const WriteOptions& options) {
  const auto prefix = std::make_shared<std::string>();
  const auto write = [=, &files, attempts = 0]() mutable {
    const Table bundle = next();
    std::optional<Receipt> receipt;
    for (int i = 0; bundle && i < 2; ++i) {
      receipt = write_bundle(bundle, files, *parquet_format({}), options, *prefix,
                             std::to_string(attempts++));
      EXPECT_TRUE(receipt.has_value());
    }
    return receipt;
  };
  return {[prefix](const std::string& given) { *prefix = given; }, write, [] {}};
}

inline std::vector<int64_t> ids_under(const Contents& contents, const std::string& folder) {
  std::vector<int64_t> ids;
  for (const auto& [path, bytes] : contents) {
    if (!path.starts_with(folder) || path.find("/_") != std::string::npos) continue;
    const auto file = std::make_shared<arrow::io::BufferReader>(arrow::Buffer::FromString(bytes));
    const Table table =
        unwrap(unwrap(parquet::arrow::OpenFile(file, arrow::default_memory_pool()))->ReadTable());
    for (const auto& chunk : table->column(0)->chunks()) {
      const auto* values = chunk->data()->GetValues<int64_t>(1);
      ids.insert(ids.end(), values, values + chunk->length());
    }
  }
  return ids;
}

inline std::vector<int64_t> counting(int64_t first, int64_t end, int64_t step = 1) {
  std::vector<int64_t> ids;
  for (int64_t id = first; id < end; id += step) ids.push_back(id);
  return ids;
}

}  // namespace headrace
