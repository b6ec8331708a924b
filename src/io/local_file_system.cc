#include "io/local_file_system.h"

#include <arrow/filesystem/localfs.h>
#include <arrow/io/interfaces.h>
#include <arrow/util/io_util.h>

#include <algorithm>
#include <filesystem>

#include "block/block.h"
#include "headrace/error.h"
#include "memory/recycling_pool.h"
#include "os/fd.h"

namespace headrace {
namespace {

/// As `check`, but a missing path and a refused one have kinds of their own.
void check_path(const arrow::Status& status, const std::string& context) try {
  check(status, context);
} catch (const Error& error) {
  if (error.kind() != ErrorKind::kIo) throw;
  throw Error(kind_for_path(arrow::internal::ErrnoFromStatus(status)), error.what());
}

template <class T>
T unwrap_path(arrow::Result<T> result, const std::string& context) {
  check_path(result.status(), context);
  return std::move(result).ValueUnsafe();
}

class LocalFileSystem final : public FileSystem {
 public:
  [[nodiscard]] bool is_remote() const override { return false; }
  [[nodiscard]] std::string name_of(const std::string& path) const override { return path; }

  [[nodiscard]] std::optional<FileEntry> find(const std::string& path) const override {
    const auto info = unwrap_path(files_.GetFileInfo(path), "cannot read " + path);
    if (info.type() == arrow::fs::FileType::NotFound) return std::nullopt;
    return entry_of(info);
  }

  [[nodiscard]] std::vector<FileEntry> list(const std::string& folder,
                                            bool with_hidden) const override {
    std::vector<FileEntry> found;
    // One folder at a time, so that a hidden one is not even entered.
    for (std::vector<std::string> folders{folder}; !folders.empty();) {
      arrow::fs::FileSelector selector;
      selector.base_dir = std::move(folders.back());
      selector.allow_not_found = true;
      folders.pop_back();
      for (const auto& info :
           unwrap_path(files_.GetFileInfo(selector), "cannot list " + selector.base_dir)) {
        if (!with_hidden && is_hidden({}, info.base_name())) continue;
        if (info.IsDirectory()) {
          folders.push_back(info.path());
        } else {
          found.push_back(entry_of(info));
        }
      }
    }
    return found;
  }

  [[nodiscard]] std::shared_ptr<arrow::io::RandomAccessFile> open(
      const FileEntry& file) const override {
    const std::string context = "cannot read " + file.path;
    // Opening a named pipe would wait for its writer.
    if (std::error_code unknown; std::filesystem::is_other(file.path, unknown)) {
      throw Error(ErrorKind::kInvalid, context + ": it is not a regular file");
    }
    return unwrap_path(files_.OpenInputFile(file.path), context);
  }

  [[nodiscard]] bool publishes_on_close() const override { return false; }

  [[nodiscard]] std::shared_ptr<arrow::io::OutputStream> create(
      const std::string& path) const override {
    return unwrap_path(files_.OpenOutputStream(path, nullptr), "cannot write " + path);
  }

  void make_folder(const std::string& path) const override {
    check_path(files_.CreateDir(path, /*recursive=*/true), "cannot make the folder " + path);
  }

  void move(const std::string& from, const std::string& to) const override {
    check_path(files_.Move(from, to), "cannot write " + to);
  }

  void remove(const FileEntry& entry) const override {
    const arrow::Status status =
        entry.is_folder ? files_.DeleteDir(entry.path) : files_.DeleteFile(entry.path);
    if (!status.ok() && find(entry.path)) check_path(status, "cannot remove " + entry.path);
  }

 private:
  mutable arrow::fs::LocalFileSystem files_{arrow::io::IOContext(recycling_pool())};
};

}  // namespace

std::shared_ptr<const FileSystem> local_file_system() {
  static const auto& files = *new std::shared_ptr<const FileSystem>(new LocalFileSystem);
  return files;
}

FileEntry entry_of(const arrow::fs::FileInfo& info) {
  return {info.path(), std::max<int64_t>(info.size(), 0),
          std::max<int64_t>(info.mtime().time_since_epoch().count(), 0), info.IsDirectory()};
}

}  // namespace headrace
