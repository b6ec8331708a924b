#include "io/s3_file_system.h"

#include <arrow/filesystem/s3fs.h>
#include <arrow/io/interfaces.h>
#include <arrow/util/thread_pool.h>
#include <unistd.h>

#include <algorithm>
#include <atomic>
#include <cstdio>
#include <cstdlib>
#include <deque>
#include <map>
#include <mutex>
#include <string_view>

#include "block/block.h"
#include "io/local_file_system.h"
#include "io/range_file.h"
#include "io/requests.h"
#include "io/retry.h"
#include "io/s3_gate.h"
#include "memory/recycling_pool.h"
#include "os/fork.h"
#include "os/wire.h"

namespace headrace {
namespace {

bool mentions(const std::string& text, std::initializer_list<std::string_view> marks) {
  return std::ranges::any_of(marks,
                             [&](auto mark) { return text.find(mark) != std::string::npos; });
}

ErrorKind kind_of(const arrow::Status& status) {
  if (mentions(status.message(), {"AWS Error NO_SUCH_", "AWS Error RESOURCE_NOT_FOUND",
                                  "HTTP status 404", "Path does not exist", "' not found"})) {
    return ErrorKind::kNotFound;
  }
  if (mentions(status.message(), {"AWS Error ACCESS_DENIED", "AWS Error INVALID_ACCESS_KEY",
                                  "AWS Error SIGNATURE_DOES_NOT", "HTTP status 403"})) {
    return ErrorKind::kDenied;
  }
  return status.IsIOError() ? ErrorKind::kIo : ErrorKind::kInvalid;
}

/// Set while this thread makes a request that it will itself repeat, outside its S3Turn. It then
/// says whether the failure may pass.
std::optional<bool>& own_retry() {
  thread_local std::optional<bool> may_pass;
  return may_pass;
}

class BackOff final : public arrow::fs::S3RetryStrategy {
 public:
  explicit BackOff(int32_t attempts) : attempts_(attempts) {}

  /// It sleeps here, because the SDK's own sleep cannot be interrupted.
  bool ShouldRetry(const AWSErrorDetail& error, int64_t retries) override try {
    // Other servers than Amazon's have names for these that the SDK does not know.
    const bool busy = mentions(error.exception_name, {"SlowDown", "TooMany", "NotInitialized",
                                                      "Unavailable", "Timeout", "TimedOut"});
    const bool untrusted = mentions(error.message, {"curlCode: 60,", "curlCode: 77,"});
    if (!(error.should_retry || busy) || untrusted) return false;
    if (own_retry()) own_retry() = true;
    if (own_retry() || retries + 1 >= attempts_) return false;
    back_off(retries + 1);
    return true;
  } catch (const std::exception&) {
    return false;
  }

  int64_t CalculateDelayBeforeNextRetry(const AWSErrorDetail& /*error*/,
                                        int64_t /*retries*/) override {
    return 0;
  }

 private:
  int32_t attempts_;
};

arrow::fs::S3Options options_of(const S3Files& settings) {
  arrow::fs::S3Options options;
  if (!settings.anonymous && !settings.access_key.empty()) {
    options.ConfigureAccessKey(settings.access_key, settings.secret_key, settings.session_token);
  } else {
    if (!settings.anonymous) options.ConfigureDefaultCredentials();
    // A chain that has no credentials would otherwise search again before every request.
    if (settings.anonymous || options.GetAccessKey().empty()) {
      options.ConfigureAnonymousCredentials();
    }
  }
  options.endpoint_override = settings.endpoint;
  options.scheme = settings.scheme;
  options.region = settings.region;
  options.force_virtual_addressing = settings.virtual_addressing;
  options.tls_ca_file_path = settings.certificate_file;
  options.tls_ca_dir_path = settings.certificate_folder;
  options.connect_timeout = settings.connect_seconds;
  options.request_timeout = settings.stall_seconds;
  options.retry_strategy = std::make_shared<BackOff>(settings.attempts);
  options.background_writes = false;  // which would queue parts without limit
  options.allow_delayed_open = true;  // a small file is then one request
  return options;
}

/// Its capacity is also the SDK's limit on connections, which both pools of requests share.
arrow::io::IOContext io_context() {
  static const auto& threads =
      *new auto(unwrap(arrow::internal::ThreadPool::MakeEternal(2 * kRequestThreads)));
  return arrow::io::IOContext(recycling_pool(), threads.get());
}

class S3FileSystem final : public FileSystem, public std::enable_shared_from_this<S3FileSystem> {
 public:
  explicit S3FileSystem(S3Files settings) : settings_(std::move(settings)) {}

  [[nodiscard]] bool is_remote() const override { return true; }
  [[nodiscard]] std::string name_of(const std::string& path) const override {
    return "s3://" + path;
  }

  [[nodiscard]] std::optional<FileEntry> find(const std::string& path) const override {
    const auto info = with_retries(settings_.attempts, [&] {
      return attempt(path, [&](Client& s3) { return s3.GetFileInfo(path); });
    });
    if (info.type() == arrow::fs::FileType::NotFound) return std::nullopt;
    return entry_of(info);
  }

  [[nodiscard]] std::vector<FileEntry> list(const std::string& folder,
                                            bool with_hidden) const override {
    arrow::fs::FileSelector selector;
    selector.base_dir = folder;
    selector.recursive = selector.allow_not_found = true;
    std::vector<FileEntry> found;
    const auto listed = in_turn(folder, [&](Client& s3) { return s3.GetFileInfo(selector); });
    for (const auto& info : value(listed, "list", folder)) {
      if (info.IsFile() && (with_hidden || !is_hidden(folder, info.path()))) {
        found.push_back(entry_of(info));
      }
    }
    return found;
  }

  [[nodiscard]] std::shared_ptr<arrow::io::RandomAccessFile> open(
      const FileEntry& file) const override {
    return range_file(
        file.size, [self = shared_from_this(), file](int64_t offset, std::span<uint8_t> bytes) {
          with_retries(self->settings_.attempts, [&] { self->read(file, offset, bytes); });
        });
  }

  [[nodiscard]] bool publishes_on_close() const override { return true; }

  [[nodiscard]] std::shared_ptr<arrow::io::OutputStream> create(
      const std::string& path) const override {
    return std::make_shared<Upload>(
        shared_from_this(), value(client(path)->OpenOutputStream(path, nullptr), "write", path));
  }

  void make_folder(const std::string& /*path*/) const override {}

  void move(const std::string& from, const std::string& to) const override {
    expect_ok(in_turn(to, [&](Client& s3) { return s3.Move(from, to); }), "write", to);
  }

  void remove(const FileEntry& entry) const override {
    const arrow::Status status = in_turn(entry.path, [&](Client& s3) {
      return entry.is_folder ? s3.DeleteDir(entry.path) : s3.DeleteFile(entry.path);
    });
    if (!status.ok() && find(entry.path)) expect_ok(status, "remove", entry.path);
  }

 private:
  using Client = arrow::fs::S3FileSystem;

  /// Arrow's stream, with its failures explained as those of any other request are.
  class Upload final : public arrow::io::OutputStream {
   public:
    Upload(std::shared_ptr<const S3FileSystem> files, std::shared_ptr<arrow::io::OutputStream> out)
        : files_(std::move(files)), out_(std::move(out)) {}

    using OutputStream::Write;

    arrow::Status Write(const void* data, int64_t size) override {
      return explained(out_->Write(data, size));
    }
    arrow::Status Flush() override { return explained(out_->Flush()); }
    arrow::Status Close() override { return explained(out_->Close()); }
    arrow::Status Abort() override { return explained(out_->Abort()); }
    [[nodiscard]] arrow::Result<int64_t> Tell() const override { return out_->Tell(); }
    [[nodiscard]] bool closed() const override { return out_->closed(); }

   private:
    [[nodiscard]] arrow::Status explained(const arrow::Status& status) const {
      if (!status.IsIOError()) return status;
      const ErrorKind kind = kind_of(status);
      if (kind == ErrorKind::kDenied) files_->refused_ = true;
      return status_of(kind, files_->without_secrets(status.message()));
    }

    std::shared_ptr<const S3FileSystem> files_;
    std::shared_ptr<arrow::io::OutputStream> out_;
  };

  template <class Request>
  std::invoke_result_t<Request, Client&> in_turn(const std::string& path, Request request) const {
    const std::shared_ptr<Client> s3 = client(path);
    const S3Turn turn(S3Turn::For::kRequest);
    return request(*s3);
  }

  /// Makes a request to read, once. Throws TransientError if it is worth another try.
  template <class Request>
  typename std::invoke_result_t<Request, Client&>::ValueType attempt(const std::string& path,
                                                                     Request request) const {
    bool may_pass = false;
    auto result = in_turn(path, [&](Client& s3) {
      own_retry() = false;
      auto answer = request(s3);
      may_pass = std::exchange(own_retry(), std::nullopt).value_or(false);
      return answer;
    });
    if (!result.ok() && may_pass)
      throw TransientError(failure(result.status(), "read", path).what());
    return value(std::move(result), "read", path);
  }

  void read(const FileEntry& file, int64_t offset, std::span<uint8_t> bytes) const {
    arrow::fs::FileInfo info(file.path, arrow::fs::FileType::File);
    info.set_size(file.size);  // which saves a request
    const int64_t got = attempt(file.path, [&](Client& s3) -> arrow::Result<int64_t> {
      ARROW_ASSIGN_OR_RAISE(const auto object, s3.OpenInputFile(info));
      return object->ReadAt(offset, std::ssize(bytes), /*allow_short_read=*/true, bytes.data());
    });
    if (got < std::ssize(bytes)) {
      throw TransientError("cannot read " + name_of(file.path) +
                           ": the answer was cut off, or the object has changed");
    }
  }

  /// One for each bucket, since each may be in a region of its own.
  std::shared_ptr<Client> client(const std::string& path) const {
    const bool by_bucket = settings_.endpoint.empty() && settings_.region.empty();
    const std::string bucket = by_bucket ? path.substr(0, path.find('/')) : std::string();
    const std::scoped_lock lock(mutex_);
    std::shared_ptr<Client>& made = clients_[bucket];
    if (made && !(without_credentials_ && refused_.exchange(false))) return made;
    expect_ok(arrow::fs::EnsureS3Initialized(), "reach", path);
    arrow::fs::S3Options options = options_of(settings_);
    without_credentials_ =
        !settings_.anonymous && options.credentials_kind == arrow::fs::S3CredentialsKind::Anonymous;
    const S3Turn turn(S3Turn::For::kNewClient);
    if (by_bucket) options.region = value(arrow::fs::ResolveS3BucketRegion(bucket), "reach", path);
    made = value(Client::Make(options, io_context()), "reach", path);
    return made;
  }

  void expect_ok(const arrow::Status& status, const char* verb, const std::string& path) const {
    if (status.ok()) return;
    const Error error = failure(status, verb, path);
    if (error.kind() == ErrorKind::kDenied) refused_ = true;
    throw Error(error);
  }

  Error failure(const arrow::Status& status, const char* verb, const std::string& path) const {
    return {kind_of(status), std::string("cannot ") + verb + " " + name_of(path) + ": " +
                                 without_secrets(status.message())};
  }

  std::string without_secrets(std::string cause) const {
    for (const std::string& secret :
         {settings_.secret_key, settings_.session_token, settings_.access_key}) {
      for (size_t at = 0; !secret.empty() && (at = cause.find(secret, at)) != std::string::npos;) {
        cause.replace(at, secret.size(), "***");
        at += 3;
      }
    }
    return cause;
  }

  template <class T>
  T value(arrow::Result<T> result, const char* verb, const std::string& path) const {
    expect_ok(result.status(), verb, path);
    return std::move(result).ValueUnsafe();
  }

  S3Files settings_;
  mutable std::atomic<bool> refused_{false};  // so credentials are worth looking for again
  mutable std::mutex mutex_;                  // guards the members below
  mutable std::map<std::string, std::shared_ptr<Client>> clients_;
  mutable bool without_credentials_ = false;
};

/// Keeps the latest few, for their open connections.
class Recent {
 public:
  std::shared_ptr<const FileSystem> open(const S3Files& settings) {
    std::string key = wire::encode(settings);
    std::shared_ptr<const FileSystem> evicted;  // destroyed outside the lock
    const std::scoped_lock lock(mutex_);
    // A forked child must neither use its parent's connections nor close them.
    inherited_ |= entries_ != nullptr && !owned();
    if (!owned()) entries_ = new Entries;
    generation_ = fork_generation();
    const auto found = std::ranges::find(*entries_, key, &Entries::value_type::first);
    if (found != entries_->end()) return found->second;
    if (entries_->size() == kMost) {
      evicted = std::move(entries_->front().second);
      entries_->pop_front();
    }
    return entries_->emplace_back(std::move(key), std::make_shared<S3FileSystem>(settings)).second;
  }

  /// Returns whether this process, or one that it was forked from, has opened any.
  bool clear() {
    Entries dropped;
    const std::scoped_lock lock(mutex_);
    if (owned()) dropped.swap(*entries_);
    return entries_ != nullptr;
  }

  bool inherited() {
    const std::scoped_lock lock(mutex_);
    return inherited_ || (entries_ != nullptr && !owned());
  }

 private:
  using Entries = std::deque<std::pair<std::string, std::shared_ptr<const FileSystem>>>;
  static constexpr size_t kMost = 8;

  [[nodiscard]] bool owned() const {
    return entries_ != nullptr && generation_ == fork_generation();
  }

  std::mutex& mutex_ = new_fork_safe_mutex();  // guards the members below
  Entries* entries_ = nullptr;
  uint32_t generation_ = 0;
  bool inherited_ = false;
};

Recent& recent() {
  static auto& instance = *new Recent;
  return instance;
}

}  // namespace

std::shared_ptr<const FileSystem> open_s3(const S3Files& settings) {
  return recent().open(settings);
}

void finish_s3() {
  if (!recent().clear() || !arrow::fs::IsS3Initialized()) return;
  if (!recent().inherited()) {
    check(arrow::fs::EnsureS3Finalized());
    return;
  }
  // Arrow's static destructors would join the SDK's threads, which stayed in the parent, and crash.
  ::on_exit(
      [](int status, void* /*unused*/) {
        std::fflush(nullptr);
        ::_exit(status);
      },
      nullptr);
}

}  // namespace headrace
