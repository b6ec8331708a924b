#pragma once

#include <functional>
#include <memory>
#include <mutex>
#include <optional>

#include "api/errors.h"
#include "api/plan.h"
#include "engine/stream.h"

namespace headrace::data::detail {

/// Where a dataset's or an iterator's passes leave their statistics. Thread-safe.
class Record {
 public:
  /// `parent` is the dataset's, for one consumer of a split.
  explicit Record(std::shared_ptr<Record> parent = nullptr) : parent_(std::move(parent)) {}

  void keep(const Stats& stats);
  [[nodiscard]] Stats latest() const;

 private:
  std::shared_ptr<Record> parent_;
  mutable std::mutex mutex_;  // guards latest_
  Stats latest_;
};

/// One consumer's stream, with all that it needs kept. For one thread at a time.
class Pass {
 public:
  /// A split, or one that a position has been restored to.
  struct Target {
    std::shared_ptr<const OpenSplit> split;
    std::shared_ptr<Handle> restored;

    [[nodiscard]] uint64_t id() const { return restored ? restored->id() : split->id(); }
  };

  /// `on_begin` is given the ledger, once the engine has taken the pass up.
  Pass(Target target, int32_t rank, StreamOptions options, std::shared_ptr<Record> record,
       std::function<void(std::shared_ptr<Ledger>)> on_begin);
  Pass(const Pass&) = delete;
  Pass& operator=(const Pass&) = delete;
  ~Pass() { close(); }

  [[nodiscard]] bool is_open() const { return stream_.has_value(); }
  /// Only while it is.
  [[nodiscard]] std::shared_ptr<Session> session() const { return target_.split->session(); }

  /// Calls `action` with the stream. If that throws, it closes, and throws what the user should
  /// get.
  template <class Action>
  auto use(Action action) {
    try {
      const Finally begun{*this};
      return action(stream_.value());  // NOLINT(*-optional-access)
    } catch (...) {
      fail();
    }
  }
  /// Returns once no function of a split that only it had is being called.
  void close() noexcept;

 private:
  struct Finally {
    Pass& pass;
    ~Finally() { pass.announce(); }
  };

  void announce();
  [[noreturn]] void fail();

  Target target_;
  std::shared_ptr<Record> record_;
  std::function<void(std::shared_ptr<Ledger>)> on_begin_;
  std::optional<Stream> stream_;
};

}  // namespace headrace::data::detail
