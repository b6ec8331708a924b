#pragma once

#include <cstddef>
#include <cstdint>
#include <iterator>
#include <memory>
#include <optional>
#include <string>
#include <string_view>

#include "headrace/batch.h"
#include "headrace/stats.h"

namespace headrace::data {

namespace detail {
class Pass;
class Seat;
}  // namespace detail

struct BatchOptions {
  /// Exact, but for the last batch. Without one, each block is a batch.
  std::optional<int64_t> batch_size = 256;
  /// The budget may lower it.
  int64_t prefetch_batches = 1;
  bool drop_last = false;
  /// With it, each row is drawn at random from a buffer of that many.
  std::optional<int64_t> local_shuffle_buffer_size{};
  std::optional<uint64_t> local_shuffle_seed{};
};

/// One pass over one epoch, as a range that can be read once, by one thread at a time. The pass
/// starts when it is made. Destroying it frees the rows that were not delivered.
class HEADRACE_API Batches {
 public:
  class Iterator {
   public:
    using value_type = Batch;
    using difference_type = std::ptrdiff_t;

    Batch& operator*() const { return batches_->current().value(); }  // NOLINT(*-optional-access)
    Batch* operator->() const { return &**this; }
    Iterator& operator++() {
      batches_->drop_current();
      return *this;
    }
    void operator++(int) { ++*this; }
    bool operator==(std::default_sentinel_t /*end*/) const { return !batches_->current(); }

   private:
    friend Batches;
    explicit Iterator(Batches* batches) : batches_(batches) {}

    Batches* batches_;
  };

  Batches(Batches&& other) noexcept;
  Batches& operator=(Batches&& other) noexcept;
  ~Batches();

  /// A batch is taken only when it is looked at, so `std::views::take` loses none. A second loop
  /// goes on after the last batch that the first has seen.
  Iterator begin() {
    current_.reset();
    has_current_ = false;
    return Iterator(this);
  }
  [[nodiscard]] static std::default_sentinel_t end() { return {}; }

  /// Waits for a batch. Returns nothing at the end. An error is thrown after the batches that came
  /// before it, and ends the pass.
  std::optional<Batch> next();

 private:
  friend class DataIterator;
  explicit Batches(std::unique_ptr<detail::Pass> pass);

  std::optional<Batch>& current() {
    if (!has_current_) current_ = next();
    has_current_ = true;
    return current_;
  }
  void drop_current() {
    current().reset();  // now, so that its memory can serve the next
    has_current_ = false;
  }

  std::unique_ptr<detail::Pass> pass_;
  std::optional<Batch> current_;
  bool has_current_ = false;
};

/// All of a dataset, or one consumer's share of it. Each `iter_batches` is its next epoch. Copies
/// are the same iterator, and any thread may use one.
class HEADRACE_API DataIterator {
 public:
  [[nodiscard]] Batches iter_batches(const BatchOptions& options = {}) const;

  /// Its position after the batches that you have received, as one line of ASCII to store.
  [[nodiscard]] std::string state_dict() const;
  /// Makes the next pass go on from a state. Throws InvalidError if that is damaged, or of another
  /// dataset, split or rank. For another number of consumers, see `SplitOptions::resume_from`.
  void load_state_dict(std::string_view state) const;

  /// Of its last pass that has ended.
  [[nodiscard]] Stats stats() const;

 private:
  friend detail::Access;
  explicit DataIterator(std::shared_ptr<detail::Seat> seat) : seat_(std::move(seat)) {}

  std::shared_ptr<detail::Seat> seat_;
};

}  // namespace headrace::data
