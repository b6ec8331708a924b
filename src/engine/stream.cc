#include "engine/stream.h"

#include <arrow/table.h>

#include <atomic>

#include "block/ipc.h"
#include "os/socket.h"
#include "os/wire.h"

namespace headrace {
namespace {

using What = protocol::Signal::What;

constexpr std::chrono::milliseconds kWaitSlice{200};
/// While so many batches take less than that, the clock is read only once for them.
constexpr int kBatchesPerLook = 16;

Table rows_in(const Table& table, const std::vector<RowRange>& ranges) {
  if (ranges.size() == 1) return table->Slice(ranges.front().first, ranges.front().count);
  std::vector<int64_t> rows;
  for (const RowRange& range : ranges) {
    for (int64_t row = range.first; row < range.end(); ++row) rows.push_back(row);
  }
  return take_rows(table, rows);
}

}  // namespace

Stream::Stream(std::shared_ptr<Session> session, uint64_t split, int32_t rank,
               StreamOptions options)
    : session_(std::move(session)),
      id_(session_->new_stream_id()),
      options_(std::move(options)),
      progress_due_(Clock::now() + std::chrono::duration_cast<Clock::duration>(options_.quiet)) {
  auto [ours, theirs] = socket_pair();
  events_ = Channel(std::move(ours));
  std::vector<Fd> descriptors;
  descriptors.push_back(std::move(theirs));
  session_->send(protocol::OpenStream{id_, split, rank, options_.batch_rows, options_.prefetch,
                                      options_.store, options_.is_inner},
                 std::move(descriptors));
}

Stream::~Stream() {
  try {
    close();
  } catch (const std::exception&) {  // NOLINT(*-empty-catch): closing the socket also leaves
  }
}

Frame Stream::wait_for_event() {
  std::optional<Frame> frame = events_.try_receive();
  if (frame) return std::move(*frame);
  const Clock::time_point start = Clock::now();
  for (Clock::time_point now = start; true;) {
    frame = events_.receive(std::min(kWaitSlice, options_.stall));
    const Clock::time_point before = std::exchange(now, Clock::now());
    starved_ += now - before;
    if (cell_ != nullptr) cell_->tally.set_starved(starved_, now);
    if (frame) return std::move(*frame);
    if (events_.ended()) throw engine_stopped();
    if (options_.on_wait) options_.on_wait();
    show_progress(now);
    if (!explained_ && now - start >= options_.stall) {
      explained_ = true;
      session_->send(protocol::Signal{id_, What::kExplain});
    }
  }
}

void Stream::show_progress(Clock::time_point now) {
  if (!options_.on_progress || now < progress_due_ || closed_) return;
  const auto pause = options_.on_progress(session_->call<Stats>(protocol::QueryPass{id_}));
  progress_due_ = now + std::chrono::duration_cast<Clock::duration>(pause);
}

void Stream::give(int64_t rows, std::optional<Clock::time_point> asked) {
  ledger_->give(rows);
  if (asked) cell_->tally.add_delay(Clock::now() - *asked);
  cell_->tally.add_batch(rows);
}

void Stream::look_at_clock() {
  const Clock::time_point now = Clock::now();
  const bool is_quick = now - std::exchange(looked_at_clock_, now) < kWaitSlice / kBatchesPerLook;
  batches_until_look_ = is_quick ? kBatchesPerLook : 1;
  owes_progress_ = options_.on_progress && now >= progress_due_;
}

void Stream::throw_if_superseded() const {
  if (closed_) throw Error(ErrorKind::kInvalid, "the stream is closed");
  if (!events_.socket()) throw engine_stopped();  // a forked child must not touch the parent's cell
  if (cell_ != nullptr && std::atomic_ref(cell_->superseded).load(std::memory_order_relaxed) != 0) {
    throw Error(ErrorKind::kEngine,
                "this pass over the iterator has ended, because another has started: each "
                "iterator of a streaming split is read by one loop at a time");
  }
}

void Stream::begin(protocol::Opened opened) {
  cell_pin_ = session_->pin(opened.cell);
  cell_ = reinterpret_cast<protocol::StreamCell*>(
      session_->arena().at({opened.cell.offset, sizeof(protocol::StreamCell)}).data());
  cell_->tally.set_role(role_);
  is_padded_ = opened.start.dealing.remainder == Remainder::kPad;
  std::optional<LocalShuffle> shuffle;
  if (options_.shuffle_rows > 0) {
    const uint64_t own = random_at(Seed{}.in_epoch(opened.start.outset.epoch), opened.start.rank);
    shuffle = {std::max(options_.shuffle_rows, options_.batch_rows),
               options_.shuffle_seed.value_or(own)};
  }
  ended_ = true;  // should the ledger refuse its start
  auto ledger =
      std::make_shared<Ledger>(std::move(opened.start), shuffle, options_.remembers_places);
  ended_ = false;
  rebatcher_ = std::make_unique<Rebatcher>(options_.batch_rows, options_.strings, opened.origin);
  if (shuffle) {
    shuffle_ = std::make_unique<ShuffleBuffer>(*shuffle, options_.batch_rows, opened.origin);
    if (const auto& order = ledger->shuffle_order()) shuffle_->continue_from(*order);
  }
  const std::scoped_lock lock(mutex_);
  ledger_ = std::move(ledger);
}

std::shared_ptr<Ledger> Stream::ledger() const {
  const std::scoped_lock lock(mutex_);
  return ledger_;
}

std::optional<Stream::Received> Stream::accept(protocol::Delivered delivered,
                                               const std::vector<Fd>& descriptors) {
  const protocol::Location& location = delivered.location;
  const auto pin = session_->pin(location);
  passed_over_ += delivered.dealt.indices.count;
  const std::vector<RowRange> wanted = ledger_->admit(std::move(delivered.dealt));
  if (wanted.empty()) {
    publish(rows_taken(), /*ends_slice=*/true);
    if (options_.on_wait) options_.on_wait();
    return std::nullopt;
  }
  Received received{session_->load(location, descriptors, pin), location, pin};
  if (reads_receipts_) {
    received.stands_for = wanted.front().count;
    return received;
  }
  if (wanted.front().count != location.rows) {
    received.table = rows_in(received.table, wanted);
    received.location.reset();
  } else if (is_padded_ && location.rows == 1) {
    // Another consumer may have the same row, and either may edit its batch.
    received.table = take_rows(received.table, std::vector<int64_t>{0});
    received.location.reset();
  }
  passed_over_ -= received.table->num_rows();
  return received;
}

std::optional<Stream::Received> Stream::receive() {
  while (!ended_) {
    if (options_.on_progress) show_progress(Clock::now());
    const Frame frame = wait_for_event();
    auto event = wire::decode<protocol::StreamEvent>(frame.bytes);
    if (auto* delivered = std::get_if<protocol::Delivered>(&event)) {
      explained_ = false;
      if (auto received = accept(std::move(*delivered), frame.descriptors)) return received;
    } else if (auto* opened = std::get_if<protocol::Opened>(&event)) {
      begin(std::move(*opened));
    } else if (const auto* notice = std::get_if<protocol::Notice>(&event)) {
      if (options_.on_notice) options_.on_notice(notice->text);
    } else {
      const auto& ended = std::get<protocol::Ended>(event);
      throw_if_superseded();
      ended_ = true;
      if (ended.problem) {
        rebatcher_.reset();  // a short batch would look like the stream's last
        shuffle_.reset();
        failure_ = ended.problem->message;
        throw ended.problem->error();
      }
      if (!schema_ && ended.empty_schema) schema_ = decode_schema(*ended.empty_schema);
    }
  }
  return std::nullopt;
}

void Stream::publish(int64_t rows_taken, bool ends_slice) {
  std::atomic_ref(cell_->rows_taken).store(passed_over_ + rows_taken, std::memory_order_release);
  if (!ends_slice) return;
  const int64_t held =
      callers_bytes_ + rebatcher_->bytes_held() + (shuffle_ ? shuffle_->bytes_held() : 0);
  std::atomic_ref(cell_->bytes_held).store(held, std::memory_order_relaxed);
  session_->send(protocol::Signal{id_, What::kTook});
}

int64_t Stream::rows_taken() const {
  return shuffle_ ? shuffle_->rows_pushed() : rebatcher_->rows_taken();
}

void Stream::hold(int64_t bytes) {
  callers_bytes_ = bytes;
  publish(rows_taken(), /*ends_slice=*/true);
}

Table Stream::next_block() {
  while (!shuffle_ || shuffle_->wants_block()) {
    std::optional<Received> received = receive();
    if (!shuffle_) return received ? std::move(received->table) : nullptr;
    if (!received) {
      shuffle_->end();
      break;
    }
    shuffle_->push(received->table);
    publish(shuffle_->rows_pushed(), /*ends_slice=*/true);
    if (shuffle_->bytes_held() > session_->welcome().budget / 2 && options_.on_notice &&
        !std::exchange(warned_of_shuffle_, true)) {
      options_.on_notice(
          "The local shuffle's buffer has outgrown half the memory budget, and the rest of it is "
          "held beyond the budget. Lower local_shuffle_buffer_size, or raise object_store_memory.");
    }
    if (options_.on_wait) options_.on_wait();  // a large buffer takes long to fill
  }
  return shuffle_->draw();
}

Rows Stream::last_rows(std::optional<Clock::time_point> asked) {
  if (!rebatcher_) return {};  // it has failed
  Rows rest = Rows::all_of(options_.drop_last ? nullptr : rebatcher_->flush());
  if (rest.table) {
    give(rest.count, asked);
  } else {
    ledger_->finish();
  }
  return rest;
}

Rows Stream::next_rows() {
  // Before the batch is taken, since a listener may throw.
  if (std::exchange(owes_progress_, false)) show_progress(Clock::now());
  if (--batches_until_look_ <= 0) look_at_clock();
  std::optional<Clock::time_point> asked;
  while (true) {
    throw_if_superseded();
    if (!rebatcher_ || rebatcher_->wants_block()) {
      if (!asked) asked = Clock::now();
      Table block = next_block();
      if (!block) return last_rows(asked);
      rebatcher_->push(std::move(block));
      schema_ = rebatcher_->widest();
    }
    Rows batch = rebatcher_->next_rows();
    if (!shuffle_) publish(rebatcher_->rows_taken(), rebatcher_->wants_block());
    if (!batch.table) continue;
    give(batch.count, asked);
    return batch;
  }
}

void Stream::drain_into(StoreWriter& store) {
  role_ = ConsumerRole::kCollect;
  Clock::time_point asked = Clock::now();
  for (; std::optional<Received> received = receive(); asked = Clock::now()) {
    throw_if_superseded();
    cell_->tally.add_delay(Clock::now() - asked);
    rebatcher_->push(received->table);
    schema_ = rebatcher_->widest();
    if (received->location) {
      store.keep(received->table, *received->location);
    } else {
      store.cache(received->table);
    }
    give(rebatcher_->next_rows().count, std::nullopt);
    publish(rebatcher_->rows_taken(), /*ends_slice=*/true);
    if (options_.on_wait) options_.on_wait();
  }
  last_rows();
  if (schema_) store.widen(schema_);
}

std::optional<std::pair<Table, int64_t>> Stream::next_receipt() {
  reads_receipts_ = true;
  role_ = ConsumerRole::kWrite;
  throw_if_superseded();
  const Clock::time_point asked = Clock::now();
  std::optional<Received> received = receive();
  if (!received) {
    last_rows();
    return std::nullopt;
  }
  give(received->stands_for, asked);
  publish(rows_taken(), /*ends_slice=*/true);
  return std::pair(std::move(received->table), received->stands_for);
}

Schema Stream::schema() const { return schema_; }

void Stream::close() {
  if (std::exchange(closed_, true)) return;
  rebatcher_.reset();
  shuffle_.reset();
  session_->send(protocol::Signal{id_, What::kLeave});
  while (const std::optional<Frame> frame = events_.receive()) {
    auto event = wire::decode<protocol::StreamEvent>(frame->bytes);
    if (const auto* delivered = std::get_if<protocol::Delivered>(&event)) {
      session_->send(protocol::Unpin{delivered->location.pin});
    } else if (const auto* opened = std::get_if<protocol::Opened>(&event)) {
      cell_pin_ = session_->pin(opened->cell);
    } else if (auto* closed = std::get_if<protocol::Closed>(&event)) {
      stats_ = std::move(closed->stats);
      stats_.failure = failure_;
      break;
    }
  }
  events_ = Channel();
  cell_pin_.reset();
  busy_.reset();
  activity_.reset();
}

}  // namespace headrace
