#include "headrace/iterator.h"

#include "api/access.h"
#include "api/seat.h"

namespace headrace::data {
namespace {

constexpr int64_t kMostPrefetch = 1 << 20;

}  // namespace

Batches::Batches(std::unique_ptr<detail::Pass> pass) : pass_(std::move(pass)) {}
Batches::Batches(Batches&& other) noexcept = default;
Batches& Batches::operator=(Batches&& other) noexcept = default;
Batches::~Batches() = default;

std::optional<Batch> Batches::next() {
  if (!pass_ || !pass_->is_open()) return std::nullopt;
  std::optional<Batch> batch = pass_->use([](Stream& stream) -> std::optional<Batch> {
    Table rows = stream.next();
    if (!rows) return std::nullopt;
    return detail::Access::batch_of({std::move(rows)});
  });
  if (!batch) pass_->close();
  return batch;
}

Batches DataIterator::iter_batches(const BatchOptions& options) const {
  StreamOptions reading{
      .batch_rows = detail::positive("batch_size", options.batch_size),
      .prefetch = std::min(detail::at_least(0, "prefetch_batches", options.prefetch_batches),
                           kMostPrefetch),
      .drop_last = options.drop_last,
      .shuffle_rows =
          detail::positive("local_shuffle_buffer_size", options.local_shuffle_buffer_size),
      .shuffle_seed = options.local_shuffle_seed};
  if (reading.batch_rows == 0 && (reading.shuffle_rows > 0 || reading.drop_last)) {
    throw InvalidError("local_shuffle_buffer_size and drop_last need a batch_size");
  }
  if (reading.shuffle_seed && reading.shuffle_rows == 0) {
    throw InvalidError("local_shuffle_seed needs a local_shuffle_buffer_size");
  }
  return Batches(detail::typed([&] { return seat_->start(std::move(reading)); }));
}

std::string DataIterator::state_dict() const {
  return detail::typed([&] { return seat_->state(); });
}

void DataIterator::load_state_dict(std::string_view state) const {
  detail::typed([&] { seat_->load_state(state); });
}

Stats DataIterator::stats() const { return seat_->stats(); }

}  // namespace headrace::data
