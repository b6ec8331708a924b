#include <arrow/table.h>

#include "block/schema.h"
#include "derive/operations.h"
#include "derive/union_schema.h"

namespace headrace {

void UnionSchema::widen_to(size_t input, const Schema& schema) {
  const std::string place = "dataset " + std::to_string(input) + " of " + name_;
  widest_ = widest_ ? widen(widest_, schema, "an earlier dataset", place) : schema;
}

const Schema& UnionSchema::add(size_t input, const Schema& schema) {
  // The first input's columns come first, though metadata may tell only those of the others.
  if (!widest_ && input == 0) {
    widest_ = known_ ? widen(schema, known_, "dataset 0", "a later dataset of " + name_) : schema;
  } else if (!widest_) {
    widest_ = known_;
  }
  widen_to(input, schema);
  return widest_;
}

void UnionSchema::end(size_t input, const Schema& schema) {
  if (!widest_ && schema) without_rows_[input] = schema;
}

Schema UnionSchema::last() {
  // An empty column's type is often a guess, so it counts only for want of any other.
  if (widest_ || known_) return widest_ ? widest_ : known_;
  for (const auto& [input, schema] : without_rows_) widen_to(input, schema);
  return widest_;
}

Schema run(const Union& /*operation*/, const Workshop& workshop, const Emit& emit) {
  UnionSchema schema(workshop.name, workshop.schema);
  Place from = workshop.place(0);
  for (size_t index = workshop.note(0); index < workshop.inputs; ++index) {
    int64_t row = from.index;
    const std::unique_ptr<Upstream> input = workshop.open({index, std::exchange(from, {})});
    while (const Table block = input->next()) {
      const Schema& widest = schema.add(index, input->schema());
      workshop.mark({static_cast<int64_t>(index)}, {input->place_of(row)});
      row += block->num_rows();
      emit({conform(block, widest), /*writable=*/true});
    }
    schema.end(index, input->schema());
  }
  return schema.last();
}

}  // namespace headrace
