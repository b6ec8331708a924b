#include "api/pass.h"

#include "api/job.h"

namespace headrace::data::detail {

void Record::keep(const Stats& stats) {
  if (parent_) parent_->keep(stats);
  const std::scoped_lock lock(mutex_);
  // Consumers that leave at the same time may come here in any order.
  if (stats.pass != latest_.pass || stats.seconds >= latest_.seconds) latest_ = stats;
}

Stats Record::latest() const {
  const std::scoped_lock lock(mutex_);
  return latest_;
}

Pass::Pass(Target target, int32_t rank, StreamOptions options, std::shared_ptr<Record> record,
           std::function<void(std::shared_ptr<Ledger>)> on_begin)
    : target_(std::move(target)), record_(std::move(record)), on_begin_(std::move(on_begin)) {
  options.on_notice = warn;
  stream_.emplace(session(), target_.id(), rank, std::move(options));
}

void Pass::announce() {
  if (!on_begin_ || !stream_ || !stream_->ledger()) return;
  std::exchange(on_begin_, nullptr)(stream_->ledger());
  stop_at_exit();
}

void Pass::fail() {
  try {
    try {
      throw;
    } catch (const Error& error) {
      target_.split->functions().rethrow(error);
      throw_typed(error);
    }
  } catch (...) {
    close();
    throw;
  }
}

void Pass::close() noexcept {
  if (!stream_) return;
  try {
    stream_->close();
    if (record_) record_->keep(stream_->stats());
  } catch (const std::exception&) {  // NOLINT(*-empty-catch): only statistics are lost
  }
  stream_.reset();
  stop_at_exit();
  target_.restored.reset();  // before the split waits for its pipeline
  target_.split.reset();
}

}  // namespace headrace::data::detail
