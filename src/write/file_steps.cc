#include "write/file_steps.h"

#include <arrow/io/interfaces.h>

#include <atomic>
#include <exception>

#include "block/block.h"
#include "headrace/error.h"
#include "os/interrupt.h"
#include "os/threads.h"

namespace headrace {
namespace {

constexpr size_t kRemoteThreads = 16;

}  // namespace

std::string path_in(const std::string& folder, const std::string& name) {
  return folder.ends_with('/') ? folder + name : folder + "/" + name;
}

void write_file(
    const FileSystem& files, const std::string& path,
    const std::function<void(arrow::io::OutputStream& out, const std::string& context)>& fill) {
  const auto out = files.create(path);
  try {
    const std::string context = "cannot write " + files.name_of(path);
    fill(*out, context);
    check(out->Close(), context);
  } catch (...) {
    std::ignore = out->Abort();
    throw;
  }
}

void write_small_file(const FileSystem& files, const std::string& path, const std::string& text) {
  write_file(files, path, [&](arrow::io::OutputStream& out, const std::string& context) {
    check(out.Write(text.data(), std::ssize(text)), context);
  });
}

void move_into(const FileSystem& files, const std::string& from, const std::string& folder,
               const std::string& name) {
  if (const size_t end = name.rfind('/'); end != std::string::npos) {
    files.make_folder(path_in(folder, name.substr(0, end)));
  }
  files.move(from, path_in(folder, name));
}

bool check_folder(const FileSystem& files, const std::string& folder, bool may_make) {
  const std::optional<FileEntry> entry = files.find(folder);
  if (entry && !entry->is_folder) {
    throw Error(ErrorKind::kIo,
                "cannot write to " + files.name_of(folder) + ": it is a file, not a folder");
  }
  if (!entry && !may_make) {
    throw Error(ErrorKind::kNotFound,
                "no such folder: " + files.name_of(folder) + ". try_create_dir=True would make it");
  }
  return entry.has_value();
}

void for_each_file(const FileSystem& files, size_t count, const std::function<void(size_t)>& step) {
  std::atomic<bool> failed{false};
  std::exception_ptr failure;
  parallel_for(count, files.is_remote() ? kRemoteThreads : 1, [&](size_t i) {
    try {
      if (failed) return;
      throw_if_interrupted();
      step(i);
    } catch (...) {
      if (!failed.exchange(true)) failure = std::current_exception();
    }
  });
  if (failure) std::rethrow_exception(failure);
}

bool try_each_file(const FileSystem& files, size_t count, const std::function<void(size_t)>& step) {
  std::atomic<size_t> failures{0};
  parallel_for(count, files.is_remote() ? kRemoteThreads : 1, [&](size_t i) {
    try {
      // With storage out of reach, each would fail only after all its retries.
      if (!files.is_remote() || failures < kRemoteThreads) step(i);
    } catch (const std::exception&) {
      ++failures;
    }
  });
  return failures == 0;
}

void try_quietly(const std::function<void()>& step) {
  try {
    step();
  } catch (const std::exception&) {  // NOLINT(*-empty-catch): that is its purpose
  }
}

}  // namespace headrace
