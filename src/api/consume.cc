// The methods of Dataset that run it.

#include <arrow/table.h>

#include "api/access.h"
#include "api/seat.h"
#include "plan/metadata.h"

namespace headrace::data {
namespace {

using detail::Plan;
using detail::Seat;
using detail::typed;

Dealing dealing_of(int consumers, const SplitOptions& options) {
  const int64_t round_rows = detail::positive("global_batch_size", options.global_batch_size);
  if (round_rows % detail::at_least(1, "n", consumers) != 0) {
    throw InvalidError("global_batch_size cannot be divided evenly among " +
                       std::to_string(consumers) + " consumers");
  }
  const Remainder remainder =
      options.remainder.value_or(options.equal ? Remainder::kDrop : Remainder::kKeep);
  if (!options.equal && (round_rows > 0 || remainder != Remainder::kKeep)) {
    throw InvalidError("global_batch_size and remainder need equal = true");
  }
  return {consumers, options.equal, static_cast<headrace::Remainder>(remainder), round_rows};
}

Outset outset_after(const std::vector<std::string>& states, const Plan& plan) {
  const uint64_t fingerprint = detail::fingerprint_for_positions(plan);
  std::vector<Position> positions;
  for (const std::string& text : states) {
    detail::State state = detail::State::parse(text, fingerprint);
    positions.push_back(std::move(state.position));
    if (state.before) positions.push_back(std::move(*state.before));
  }
  return merge(positions);
}

}  // namespace

Batches Dataset::iter_batches(const BatchOptions& options) const {
  return iterator().iter_batches(options);
}

DataIterator Dataset::iterator() const {
  return detail::Access::iterator_of(std::make_shared<Seat>(plan_, record_));
}

std::vector<DataIterator> Dataset::streaming_split(int n, const SplitOptions& options) const {
  const Dealing dealing = dealing_of(n, options);
  if (dealing.round_rows > 0 && !plan_->is_ordered()) {
    throw InvalidError("global_batch_size needs preserve_order = true");
  }
  return typed([&] {
    const Outset outset = options.resume_from.empty()
                              ? Outset{{(*plan_->epochs)++, detail::new_luck()}}
                              : outset_after(options.resume_from, *plan_);
    const auto split = std::make_shared<detail::OpenSplit>(*plan_, dealing, outset);
    std::vector<DataIterator> iterators;
    iterators.reserve(n);
    for (int rank = 0; rank < n; ++rank) {
      iterators.push_back(detail::Access::iterator_of(std::make_shared<Seat>(
          plan_, std::make_shared<detail::Record>(record_), split, dealing, rank)));
    }
    return iterators;
  });
}

Dataset Dataset::materialize() const {
  const auto pass = typed([&] { return Seat(plan_, record_).start({}); });
  Plan stored = pass->use([&](Stream& stream) {
    StoreWriter writer(pass->session());
    stream.drain_into(writer);
    if (const Schema known = stream.schema() ? nullptr : known_schema(plan_->logical)) {
      writer.put(unwrap(arrow::Table::MakeEmpty(known)), 0);
    }
    return Plan::stored("Materialized", writer, pass->session());
  });
  pass->close();
  stored.logical.block_bytes = plan_->logical.block_bytes;
  stored.logical.ordered = plan_->logical.ordered;
  Dataset kept(std::move(stored));
  kept.record_->keep(stats());
  return kept;
}

Batch Dataset::take_batch(int64_t batch_size) const {
  const Dataset first = limit(detail::at_least(1, "batch_size", batch_size));
  const auto pass = typed([&] { return Seat(first.plan_, record_).start({batch_size}); });
  return pass->use([&](Stream& stream) {
    if (Table rows = stream.next()) return detail::Access::batch_of({std::move(rows)});
    const Schema columns = stream.schema() ? stream.schema() : known_schema(plan_->logical);
    return columns ? Batch(unwrap(arrow::RecordBatch::MakeEmpty(columns))) : Batch();
  });
}

int64_t Dataset::count() const {
  if (const auto known = typed([&] { return known_rows(plan_->logical); })) return *known;
  const auto pass = typed([&] { return Seat(select_columns({}).plan_, record_).start({}); });
  return pass->use([](Stream& stream) {
    int64_t rows = 0;
    stream.set_role(ConsumerRole::kCollect);
    while (const Table block = stream.next()) rows += block->num_rows();
    return rows;
  });
}

std::shared_ptr<arrow::Schema> Dataset::schema() const {
  if (Schema known = typed([&] { return known_schema(plan_->logical); })) return known;
  const auto pass = typed([&] { return Seat(limit(1).plan_, nullptr).start({}); });
  return pass->use([](Stream& stream) {
    stream.next();
    return stream.schema();
  });
}

Stats Dataset::stats() const { return record_->latest(); }

}  // namespace headrace::data
