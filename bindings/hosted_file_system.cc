#include "hosted_file_system.h"

#include <arrow/io/interfaces.h>
#include <nanobind/stl/optional.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/tuple.h>
#include <nanobind/stl/vector.h>

#include <future>

#include "bindings.h"
#include "block/block.h"
#include "io/range_file.h"
#include "io/requests.h"
#include "io/retry.h"
#include "os/threads.h"

namespace headrace::bindings {
namespace {

using Found = std::tuple<std::string, int64_t, bool>;

nb::module_ host() { return nb::module_::import_("headrace._storage._hosted"); }

FileEntry entry_of(const Found& found) {
  const auto& [path, size, is_folder] = found;
  return {.path = path, .size = size, .is_folder = is_folder};
}

/// Runs `action` under the GIL. What Python raises becomes an Error that opens with `context`.
template <class Action>
auto in_python(const std::string& context, Action action) {
  const GilHeld held;
  try {
    return action();
  } catch (const nb::python_error& error) {
    if (!error.matches(PyExc_Exception)) throw;
    const auto [kind, cause] =
        nb::cast<std::tuple<std::string, std::string>>(host().attr("explain")(error.value()));
    const std::string message = context + ": " + cause;
    if (kind == "transient") throw TransientError(message);
    if (kind == "missing") throw Error(ErrorKind::kNotFound, message);
    throw Error(kind == "denied" ? ErrorKind::kDenied : ErrorKind::kIo, message);
  }
}

/// Python's code cannot be interrupted, and may never return. So it runs on a thread of its own,
/// which is left behind if it goes on for long after the caller has given up.
template <class Call>
auto on_own_thread(Call call) {
  constexpr std::chrono::seconds kGrace{1};
  const auto task = std::make_shared<std::packaged_task<decltype(call())()>>(std::move(call));
  auto result = task->get_future();
  start_thread("headrace-hosted", [task] { (*task)(); }).detach();
  try {
    return await(result);
  } catch (...) {
    if (result.valid()) result.wait_for(kGrace);
    throw;
  }
}

class HostedOutput final : public arrow::io::OutputStream {
 public:
  HostedOutput(nb::object file, std::string context)
      : file_(std::move(file)), context_(std::move(context)) {}

  arrow::Status Write(const void* data, int64_t size) override {
    written_ += size;
    // A copy, since the file may keep what it is given.
    return attempt([&] { file_.get().attr("write")(nb::bytes(data, size)); });
  }

  arrow::Status Close() override {
    if (std::exchange(closed_, true)) return arrow::Status::OK();
    return attempt([&] { file_.get().attr("close")(); });
  }

  [[nodiscard]] arrow::Result<int64_t> Tell() const override { return written_; }
  [[nodiscard]] bool closed() const override { return closed_; }

 private:
  template <class Action>
  arrow::Status attempt(Action action) try {
    in_python(context_, action);
    return arrow::Status::OK();
  } catch (const Error& error) {
    return status_of(error.kind(), error.what());
  }

  Reference file_;
  std::string context_;
  int64_t written_ = 0;
  bool closed_ = false;
};

class HostedFileSystem final : public FileSystem,
                               public std::enable_shared_from_this<HostedFileSystem> {
 public:
  explicit HostedFileSystem(HostedFiles spec) : spec_(std::move(spec)) {}

  [[nodiscard]] bool is_remote() const override { return true; }

  /// A path that is a URL loses its user, password and query, any of which may be a secret.
  [[nodiscard]] std::string name_of(const std::string& path) const override {
    const size_t scheme = path.find("://");
    if (scheme == std::string::npos) return spec_.prefix + path;
    std::string name = path.substr(0, path.find('?'));
    const size_t start = scheme + 3;
    const size_t at = name.rfind('@', name.find('/', start));
    if (at != std::string::npos && at >= start) name.erase(start, at + 1 - start);
    return name;
  }

  [[nodiscard]] std::optional<FileEntry> find(const std::string& path) const override {
    const auto found = ask("read", path, [=](nb::handle files) {
      return nb::cast<std::optional<Found>>(files.attr("find")(path));
    });
    return found ? std::optional(entry_of(*found)) : std::nullopt;
  }

  [[nodiscard]] std::vector<FileEntry> list(const std::string& folder,
                                            bool with_hidden) const override {
    std::vector<FileEntry> entries;
    for (const Found& found : ask("list", folder, [=](nb::handle files) {
           return nb::cast<std::vector<Found>>(files.attr("list")(folder));
         })) {
      if (with_hidden || !is_hidden(folder, std::get<0>(found))) entries.push_back(entry_of(found));
    }
    return entries;
  }

  [[nodiscard]] std::shared_ptr<arrow::io::RandomAccessFile> open(
      const FileEntry& file) const override {
    return range_file(file.size, [self = shared_from_this(), path = file.path](
                                     int64_t offset, std::span<uint8_t> bytes) {
      const std::string name = self->name_of(path);
      const auto [data,
                  owner] = self->ask("read", path, [=, size = bytes.size()](nb::handle files) {
        const auto got = nb::cast<nb::bytes>(files.attr("read")(path, offset, size));
        if (got.size() != size) {
          throw TransientError("cannot read " + name +
                               ": the answer was cut off, or the file has changed");
        }
        return std::pair(static_cast<const uint8_t*>(got.data()), std::make_shared<Reference>(got));
      });
      std::copy_n(data, bytes.size(), bytes.begin());
    });
  }

  [[nodiscard]] bool publishes_on_close() const override { return false; }

  [[nodiscard]] std::shared_ptr<arrow::io::OutputStream> create(
      const std::string& path) const override {
    return ask("write", path, [=](nb::handle files) {
      return std::make_shared<HostedOutput>(files.attr("create")(path), "the file system failed");
    });
  }

  void make_folder(const std::string& path) const override {
    ask("make the folder", path, [=](nb::handle files) { files.attr("make_folder")(path); });
  }

  void move(const std::string& from, const std::string& to) const override {
    ask("write", to, [=](nb::handle files) { files.attr("move")(from, to); });
  }

  void remove(const FileEntry& entry) const override {
    ask("remove", entry.path,
        [=](nb::handle files) { files.attr("remove")(entry.path, entry.is_folder); });
  }

 private:
  /// `request` must own what it uses.
  template <class Request>
  std::invoke_result_t<Request, nb::handle> ask(const std::string& verb, const std::string& path,
                                                Request request) const {
    return with_retries(spec_.attempts, [&] {
      return on_own_thread(
          [self = shared_from_this(), request, context = "cannot " + verb + " " + name_of(path)] {
            return in_python(context, [&] {
              return request(host().attr("files_of")(to_bytes(self->spec_.payload)));
            });
          });
    });
  }

  HostedFiles spec_;
};

}  // namespace

std::shared_ptr<const FileSystem> open_hosted(const HostedFiles& spec) {
  return std::make_shared<HostedFileSystem>(spec);
}

}  // namespace headrace::bindings
