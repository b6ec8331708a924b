#include <arrow/table.h>

#include "block/schema.h"
#include "derive/operations.h"
#include "derive/packer.h"

namespace headrace {
namespace {

/// Shelves all that `input` gives, and adds it to `totals`.
std::vector<Shelved> shelve_all(Upstream& input, const Workshop& workshop, Totals& totals) {
  std::vector<Shelved> blocks;
  while (const Table block = input.next()) {
    totals.add(block);
    blocks.push_back(workshop.shelve(block));
  }
  return blocks;
}

}  // namespace

Schema run(const Repartition& operation, const Workshop& workshop, const Emit& emit) {
  const std::unique_ptr<Upstream> input = workshop.open({0, workshop.place(0)});
  if (operation.cut.parts > 0 && !workshop.rows) {
    Totals totals;
    std::vector<Shelved> blocks = shelve_all(*input, workshop, totals);
    Packer packer(operation.cut, totals, workshop, emit);
    for (Shelved& block : blocks) packer.add(conform(std::exchange(block, {})(), input->schema()));
    packer.finish();
    return input->schema();
  }
  int64_t row = workshop.place(0).index;
  const auto emit_marked = [&](Block block) {
    workshop.mark({}, {input->place_of(row)});
    row += block.table->num_rows();
    emit(std::move(block));
  };
  Packer packer(operation.cut, {.rows = workshop.rows.value_or(0)}, workshop, emit_marked, row);
  while (const Table block = input->next()) packer.add(block);
  packer.finish();
  return input->schema();
}

Schema run(const Relay& /*operation*/, const Workshop& workshop, const Emit& emit) {
  const std::unique_ptr<Upstream> input = workshop.open({});
  std::vector<Table> blocks;
  int64_t rows = 0;
  while (const Table block = input->next()) rows += blocks.emplace_back(block)->num_rows();
  workshop.mark(workshop.resumed.notes, workshop.resumed.inputs);
  Packer packer({.rows = rows}, {rows}, workshop, emit);
  for (Table& block : blocks) packer.add(std::exchange(block, {}));
  return input->schema();
}

Schema run(const ShuffleBlocks& operation, const Workshop& workshop, const Emit& emit) {
  const std::unique_ptr<Upstream> input = workshop.open({});
  Totals totals;
  std::vector<Shelved> blocks = shelve_all(*input, workshop, totals);
  shuffle(blocks, operation.seed.in_epoch(workshop.epoch));
  for (Shelved& block : blocks) emit({conform(std::exchange(block, {})(), input->schema())});
  return input->schema();
}

}  // namespace headrace
