#include "io/parquet_files.h"

#include <arrow/io/interfaces.h>
#include <arrow/util/endian.h>
#include <arrow/util/ubsan.h>
#include <parquet/exception.h>
#include <parquet/file_reader.h>

#include <algorithm>
#include <array>
#include <chrono>
#include <cstring>
#include <mutex>
#include <unordered_map>

#include "io/source.h"
#include "os/fork.h"

namespace headrace {
namespace {

constexpr size_t kMostFootersAhead = 64;
constexpr size_t kRemoteGrowth = 16;
/// Parsed, it takes about ten times as much.
constexpr int64_t kLargestFooter = 512 << 20;

/// Keeps the newest footers, up to a size.
class FooterCache {
 public:
  std::shared_ptr<const Footer> find(const std::string& key) {
    const std::scoped_lock lock(mutex_);
    const auto found = footers_.find(key);
    return found == footers_.end() ? nullptr : found->second;
  }

  void insert(const std::string& key, const std::shared_ptr<const Footer>& footer) {
    std::vector<std::shared_ptr<const Footer>> evicted;  // destroyed outside the lock
    const std::scoped_lock lock(mutex_);
    if (!footers_.emplace(key, footer).second) return;
    order_.push_back(key);
    bytes_ += footer->metadata->size();
    while (bytes_ > kEncodedBytes && order_.size() > 1) {
      evicted.push_back(std::move(footers_.extract(order_.front()).mapped()));
      bytes_ -= evicted.back()->metadata->size();
      order_.pop_front();
    }
  }

 private:
  static constexpr int64_t kEncodedBytes = 8 << 20;  // about a tenth of their parsed size

  std::mutex& mutex_ = new_fork_safe_mutex();  // guards everything below
  std::unordered_map<std::string, std::shared_ptr<const Footer>> footers_;
  std::deque<std::string> order_;
  int64_t bytes_ = 0;
};

/// Arrow would read all that the file's last bytes claim before it looked at any of it.
void check_footer_size(const std::shared_ptr<arrow::io::RandomAccessFile>& input, int64_t file_size,
                       const std::string& name) {
  if (file_size <= kLargestFooter) return;
  std::array<uint8_t, 8> tail{};
  reader_of(input, name)(file_size - std::ssize(tail), tail);
  const auto size =
      arrow::bit_util::FromLittleEndian(arrow::util::SafeLoadAs<uint32_t>(tail.data()));
  if (size > kLargestFooter && std::memcmp(&tail[4], "PAR1", 4) == 0) {
    throw Error(ErrorKind::kInvalid,
                cannot_read(name) + ": its footer claims " + std::to_string(size >> 20U) +
                    " MiB, beyond the limit of " + std::to_string(kLargestFooter >> 20U));
  }
}

std::shared_ptr<const Footer> parse_footer(const FileSystem& storage, const FileEntry& file,
                                           const std::string& name) try {
  const auto input = storage.open(file);
  check_footer_size(input, file.size, name);
  const auto reader =
      parquet::ParquetFileReader::Open(input, parquet_properties(storage.is_remote()));
  disarm(*reader->metadata());
  return std::make_shared<const Footer>(file, name, reader->metadata());
} catch (const parquet::ParquetException& error) {
  throw Error(ErrorKind::kInvalid, cannot_read(name) + ": " + error.what());
}

std::shared_ptr<const Footer> read_footer(const ParquetFiles& files, size_t index) {
  static auto& cache = *new FooterCache;
  FileEntry file = files.listing.files[index];
  file.labels.clear();
  const std::string name = files.name_of(index);
  std::string version = files.listing.id;
  bool settled = true;
  if (!files.storage->is_remote()) {
    const std::optional<FileEntry> now = files.storage->find(file.path);
    if (!now) throw Error(ErrorKind::kNotFound, "no such file: " + name);
    file = *now;
    version = std::to_string(file.size) + " " + std::to_string(file.modified);
    // File times are coarse: a file written just now could change again and keep its key.
    settled = std::chrono::system_clock::now().time_since_epoch() -
                  std::chrono::nanoseconds(file.modified) >
              std::chrono::milliseconds(50);
  }
  const std::string key = version + " " + file.path;
  if (auto cached = cache.find(key)) return cached;
  std::shared_ptr<const Footer> footer;
  try {
    footer = parse_footer(*files.storage, file, name);
  } catch (const Error& error) {
    // It may have been replaced since it was listed. One that has shrunk is cut off instead.
    if (error.kind() != ErrorKind::kInvalid) throw;
    const std::optional<FileEntry> now = files.storage->find(file.path);
    if (!now || now->size == file.size) throw;
    footer = parse_footer(*files.storage, *now, name);
  }
  if (settled) cache.insert(key, footer);
  return footer;
}

}  // namespace

std::future<std::shared_ptr<const Footer>> start_footer(Requests& requests,
                                                        std::shared_ptr<const ParquetFiles> files,
                                                        size_t index) {
  if (!files->storage->is_remote() && index == 0) {
    // Often the only one that is wanted, and not worth a thread.
    return std::async(std::launch::deferred, [files] { return read_footer(*files, 0); });
  }
  return requests.start([files = std::move(files), index] { return read_footer(*files, index); });
}

std::shared_ptr<const Footer> FooterStream::next() {
  while (given_ < files_->size()) {
    try {
      std::shared_ptr<const Footer> footer = read_next();
      any_good_ = true;
      return footer;
    } catch (const Error& error) {
      const bool all_bad = !any_good_ && given_ == files_->size();
      if (!files_->skips_unreadable || !is_unreadable(error) || all_bad) throw;
      skipped_.push_back(error);
    }
  }
  return nullptr;
}

std::shared_ptr<const Footer> FooterStream::read_next() {
  const size_t growth = files_->storage->is_remote() ? kRemoteGrowth : 1;
  const size_t wanted =
      std::min({(given_ * growth) + 1, kMostFootersAhead, files_->size() - given_});
  while (ahead_.size() < wanted) {
    ahead_.push_back(start_footer(requests_, files_, given_ + ahead_.size()));
  }
  auto footer = std::move(ahead_.front());
  ahead_.pop_front();
  return await(footer, files_->name_of(given_++));
}

}  // namespace headrace
