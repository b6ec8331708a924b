#pragma once

#include <chrono>
#include <cstdint>
#include <functional>
#include <memory>
#include <mutex>
#include <optional>
#include <string>

#include "block/rebatcher.h"
#include "block/shuffle_buffer.h"
#include "engine/session.h"
#include "engine/store_writer.h"
#include "memory/recycling_pool.h"
#include "position/ledger.h"

namespace headrace {

struct StreamOptions {
  int64_t batch_rows = 0;  ///< 0 gives each block as it is.
  int64_t prefetch = 1;
  bool drop_last = false;
  Strings strings = Strings::kJoin;
  int64_t shuffle_rows = 0;              ///< If not 0, the size of a local shuffle's buffer.
  std::optional<uint64_t> shuffle_seed;  ///< Without one, each rank and epoch has its own.
  bool remembers_places = false;         ///< See Ledger.
  uint64_t store = 0;                    ///< As in OpenStream. The stream itself then has no rows.
  bool is_inner = false;                 ///< As in OpenStream.
  /// Called a few times a second while the stream waits. It may throw, as for Ctrl-C.
  std::function<void()> on_wait;
  /// Given warnings for the user.
  std::function<void(const std::string&)> on_notice;
  /// Told how far the pass has come: first after `quiet`, and then after the time that it returns.
  std::function<std::chrono::duration<double>(const Stats&)> on_progress;
  std::chrono::duration<double> quiet = std::chrono::seconds(2);
  /// After a wait this long the stream says, once, what it is waiting for.
  std::chrono::milliseconds stall = std::chrono::seconds(30);
};

/// One consumer's pass over one epoch of a split. For one thread at a time.
class Stream {
 public:
  Stream(std::shared_ptr<Session> session, uint64_t split, int32_t rank, StreamOptions options);
  Stream(const Stream&) = delete;
  Stream& operator=(const Stream&) = delete;
  ~Stream();

  /// Returns the next batch, which is the caller's to keep and to edit, or null at the end. Throws
  /// the pipeline's Error after the batches that came before it.
  Table next() { return next_rows().slice(); }
  /// The same batch, as part of a table that the batches around it may share.
  Rows next_rows();
  /// Whether the next batch is at hand, and taking it waits for nothing.
  [[nodiscard]] bool is_ready() const {
    return rebatcher_ && rebatcher_->has_more_than_a_batch() && !owes_progress_;
  }
  /// Instead of `next`: moves all the rows to a store, without copying those that fit the cache.
  void drain_into(StoreWriter& store);
  /// Instead of `next`, for a split with a sink: the next receipt, and the rows that it is for.
  std::optional<std::pair<Table, int64_t>> next_receipt();
  /// Tells the statistics what takes the rows. Only before the first.
  void set_role(ConsumerRole role) { role_ = role; }
  /// Charges the budget for buffers of the caller's. Only once a batch has come.
  void hold(int64_t bytes);
  /// Leaves the epoch, freeing what has not been delivered. It may be called again.
  void close();

  /// Holds every row so far. With no rows it is that of an empty block, if any, or else null.
  [[nodiscard]] Schema schema() const;
  /// Null until the first call of `next` has heard from the engine. For any thread, also after
  /// `close`.
  [[nodiscard]] std::shared_ptr<Ledger> ledger() const;
  /// Complete after `close`.
  [[nodiscard]] const Stats& stats() const { return stats_; }

 private:
  using Clock = Tally::Clock;

  struct Received {
    Table table;
    std::optional<protocol::Location> location;  // unless the table is only part of it
    std::shared_ptr<const void> pin;
    int64_t stands_for = 0;  // rows, if it is a receipt
  };

  Frame wait_for_event();
  void begin(protocol::Opened opened);
  /// Returns nothing if the user has had all its rows.
  std::optional<Received> accept(protocol::Delivered delivered, const std::vector<Fd>& descriptors);
  /// Returns nothing at the end.
  std::optional<Received> receive();
  /// The rebatcher's next block, or null at the end.
  Table next_block();
  /// At the end: the short batch, and then no rows.
  Rows last_rows(std::optional<Clock::time_point> asked = std::nullopt);
  /// Makes the rows taken so far known. The engine is woken only at the end of a slice.
  void publish(int64_t rows_taken, bool ends_slice);
  [[nodiscard]] int64_t rows_taken() const;
  void throw_if_superseded() const;
  /// Counts a batch, which was at hand unless it has the time that it was `asked` for.
  void give(int64_t rows, std::optional<Clock::time_point> asked);
  void look_at_clock();
  void show_progress(Clock::time_point now);

  std::shared_ptr<Session> session_;
  uint64_t id_;
  StreamOptions options_;
  Channel events_;
  std::optional<PoolActivity> activity_{std::in_place};
  std::optional<Session::Busy> busy_{std::in_place, *session_};
  std::unique_ptr<ShuffleBuffer> shuffle_;
  std::unique_ptr<Rebatcher> rebatcher_;
  std::shared_ptr<const void> cell_pin_;
  protocol::StreamCell* cell_ = nullptr;
  mutable std::mutex mutex_;  // guards ledger_ against other threads
  std::shared_ptr<Ledger> ledger_;
  int64_t passed_over_ = 0;  // rows that were dealt, and that the user had before a restore
  Schema schema_;
  int64_t callers_bytes_ = 0;
  bool reads_receipts_ = false;
  bool is_padded_ = false;
  bool ended_ = false;
  bool closed_ = false;
  bool warned_of_shuffle_ = false;
  bool explained_ = false;
  Stats stats_;
  ConsumerRole role_ = ConsumerRole::kLoop;
  std::string failure_;
  Clock::duration starved_{};
  Clock::time_point progress_due_;
  Clock::time_point looked_at_clock_;
  int batches_until_look_ = 0;
  bool owes_progress_ = false;  // to the next batch, since this one may have been promised at once
};

}  // namespace headrace
