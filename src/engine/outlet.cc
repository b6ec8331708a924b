#include "engine/outlet.h"

#include <algorithm>
#include <atomic>

namespace headrace {

Outlet::Outlet(EventLoop& loop, Fd socket, Peer& peer, int32_t rank, Timeline* timeline,
               EventLoop::Callback on_hang_up)
    : peer_(peer),
      rank_(rank),
      link_(loop, std::move(socket),
            [this, on_hang_up = std::move(on_hang_up)] {
              if (link_.channel().socket().hung_up()) on_hang_up();
            }),
      timeline_(timeline) {
  if (timeline != nullptr) track_.emplace(*timeline, "consumer");
}

void Outlet::allocate_cell(Storage& storage) {
  page_ = storage.allocate(sizeof(protocol::StreamCell), 0, /*on_disk=*/false).extent;
  cell_ = reinterpret_cast<protocol::StreamCell*>(storage.arena().at(page_->range()).data());
  *cell_ = {};
}

void Outlet::open(const std::string& origin, Position start) {
  std::vector<Fd> none;
  const protocol::Location cell = peer_.lend({page_, nullptr, sizeof(protocol::StreamCell)}, none);
  send(protocol::Opened{cell, origin, std::move(start)});
}

void Outlet::deliver(Placed placed, const Dealt& dealt) {
  std::vector<Fd> descriptors;
  const protocol::StreamEvent event =
      protocol::Delivered{peer_.lend(std::move(placed), descriptors), dealt};
  link_.send(wire::encode(event), std::move(descriptors));
}

void Outlet::record(const Stats& stats) {
  if (!track_ || stats.stages.empty()) return;
  const Timeline::Track& track = *track_;
  record_wait();
  track.add("pass", stats.stages.back().name, created_, Tally::Clock::now(),
            JsonObject()
                .put("pass", timeline_->job_mark() + "/" + std::to_string(stats.pass))
                .put("rank", rank_)
                .put_json("stats", stats.to_json()));
}

void Outlet::close(Stats stats) {
  record(stats);
  send(protocol::Closed{std::move(stats)});
}

/// The waits since the last call become one span, which ends where the last of them did.
void Outlet::record_wait() {
  if (!track_ || cell_ == nullptr) return;
  const Tally::Clock::duration waits = cell_->tally.starved();
  const Tally::Clock::time_point end = cell_->tally.starved_until();
  if (waits == recorded_waits_ || end <= recorded_until_) return;
  const auto start = end - (waits - std::exchange(recorded_waits_, waits));
  track_->add("starved", "starved", std::max(start, recorded_until_), end);
  recorded_until_ = end;
}

ConsumerStats Outlet::stats() const {
  ConsumerStats stats = cell_ != nullptr ? cell_->tally.read() : ConsumerStats{};
  stats.rank = rank_;
  stats.seconds = std::chrono::duration<double>(Tally::Clock::now() - created_).count();
  // The consumer may have begun to wait before the engine had heard of it.
  stats.seconds = std::max({stats.seconds, stats.starved_seconds, stats.first_delay});
  return stats;
}

void Outlet::supersede() { std::atomic_ref(cell_->superseded).store(1); }

int64_t Outlet::bytes_held() const {
  return std::atomic_ref(cell_->bytes_held).load(std::memory_order_relaxed);
}

int64_t Outlet::newly_taken() {
  const int64_t taken = std::atomic_ref(cell_->rows_taken).load(std::memory_order_acquire);
  if (timeline_ != nullptr) {
    timeline_->add_rows(taken - taken_);
    record_wait();
  }
  return taken - std::exchange(taken_, taken);
}

}  // namespace headrace
