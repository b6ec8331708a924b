// The derivations that are a sort at heart.

#include <arrow/buffer.h>
#include <arrow/table.h>

#include "block/batch_builder.h"
#include "block/dense.h"
#include "block/schema.h"
#include "derive/external_sort.h"
#include "derive/operations.h"
#include "derive/packer.h"
#include "memory/recycling_pool.h"
#include "ops/fold.h"

namespace headrace {
namespace {

using Change = std::function<Table(const Table&)>;

/// Whether the rows are a range that Scatter has made for a shuffle.
bool has_lots(const Schema& schema) { return schema && schema->GetFieldIndex(kLotColumn) >= 0; }

/// Sorts the workshop's input. `before` may add columns to sort by, after each table's own.
Schema sort_input(const std::vector<SortKey>& keys, const Cut& cut, const Workshop& workshop,
                  const Emit& emit, const Change& before = std::identity()) {
  const std::unique_ptr<Upstream> input = workshop.open({});
  ExternalSort sorter(keys, workshop, *input);
  Totals totals;
  while (const Table block = input->next()) {
    totals.add(block);
    sorter.add(before(block));
  }
  Schema schema = input->schema();
  if (has_lots(schema)) schema = unwrap(schema->RemoveField(schema->num_fields() - 1));
  Packer packer(cut, totals, workshop, emit);
  sorter.finish(schema, [&](const Table& sorted) { packer.add(sorted); });
  packer.finish();
  return schema;
}

/// Gives out the groups of sorted partial results, but for the last, which may have more to come.
class GroupFinisher {
 public:
  GroupFinisher(const Fold& fold, const Workshop& workshop, const Emit& emit)
      : fold_(fold), name_(workshop.name), emit_(emit) {}

  void add(const Table& partials) {
    pending_.push_back(partials);
    // A group's list is copied each time that it is merged, so it waits until it can double.
    pending_bytes_ += byte_size(*partials);
    if (pending_bytes_ < open_bytes_) return;
    const Table groups = merge_pending();
    const int64_t whole = groups->num_rows() - 1;
    if (whole > 0) emit_({finish_partials(groups->Slice(0, whole), fold_, name_)});
    pending_ = {groups->Slice(whole)};
    open_bytes_ = byte_size(*pending_.front());
    pending_bytes_ = 0;
  }

  void finish() {
    if (!pending_.empty()) emit_({finish_partials(merge_pending(), fold_, name_)});
  }

 private:
  [[nodiscard]] Table merge_pending() const {
    int64_t rows = 0;
    for (const Table& table : pending_) rows += table->num_rows();
    BatchBuilder joined(rows, Strings::kJoin);
    for (const Table& table : pending_) joined.append(table);
    return merge_partials(joined.finish(), fold_, name_);
  }

  const Fold& fold_;
  std::string name_;
  const Emit& emit_;
  std::vector<Table> pending_;
  int64_t pending_bytes_ = 0;
  int64_t open_bytes_ = 0;
};

}  // namespace

Schema run(const Sort& operation, const Workshop& workshop, const Emit& emit) {
  Schema schema = sort_input(operation.keys, operation.cut, workshop, emit);
  for (const SortKey& key : operation.keys) {
    if (schema) column_indices(*schema, {key.column}, workshop.input_name());
  }
  return schema;
}

Table with_lots(const Table& table, uint64_t seed, int64_t first_row) {
  const int64_t rows = table->num_rows();
  const std::shared_ptr<arrow::Buffer> lots =
      unwrap(arrow::AllocateBuffer(rows * int64_t{sizeof(uint64_t)}, recycling_pool()));
  for (uint64_t& lot : lots->mutable_span_as<uint64_t>()) lot = random_at(seed, first_row++);
  return unwrap(table->AddColumn(
      table->num_columns(), arrow::field(kLotColumn, arrow::uint64()),
      std::make_shared<arrow::ChunkedArray>(dense_array(arrow::uint64(), lots, rows))));
}

Schema run(const ShuffleRows& operation, const Workshop& workshop, const Emit& emit) {
  const auto add_lots = [seed = operation.seed.in_epoch(workshop.epoch),
                         row = int64_t{0}](const Table& table) mutable {
    if (has_lots(table->schema())) return table;
    return with_lots(table, seed, std::exchange(row, row + table->num_rows()));
  };
  return sort_input({{kLotColumn}}, operation.cut, workshop, emit, add_lots);
}

Schema run(const Combine& operation, const Workshop& workshop, const Emit& emit) {
  GroupFinisher finisher(operation.fold, workshop, emit);
  const Schema partial = sort_input(ascending(operation.fold.keys), {}, workshop,
                                    [&](const Block& block) { finisher.add(block.table); });
  finisher.finish();
  if (!partial) return nullptr;
  return finish_partials(unwrap(arrow::Table::MakeEmpty(partial)), operation.fold, workshop.name)
      ->schema();
}

}  // namespace headrace
