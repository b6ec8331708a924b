#include <arrow/compute/cast.h>
#include <arrow/table.h>

#include <algorithm>
#include <cmath>
#include <numeric>
#include <unordered_map>

#include "block/gather.h"
#include "block/kernels.h"
#include "block/row_keys.h"
#include "block/schema.h"
#include "block/value_types.h"
#include "derive/operations.h"

namespace headrace {
namespace {

/// Emits the rows of `block` for which `is_kept`, asked once for each in order, is true.
template <class Test>
void emit_kept(const Table& block, const Emit& emit, Test is_kept) {
  std::vector<int64_t> kept;
  for (int64_t row = 0; row < block->num_rows(); ++row) {
    if (is_kept(row)) kept.push_back(row);
  }
  if (!kept.empty()) emit({std::ssize(kept) == block->num_rows() ? block : take_rows(block, kept)});
}

/// Keys by which a number is the same in any type, since a column may widen along the stream.
RowKeys value_keys(const Table& block, const std::string& name, const std::string& place) {
  const int index = column_indices(*block->schema(), {name}, place).front();
  Array values = only_chunk(*block->column(index));
  if (values->type_id() == arrow::Type::DICTIONARY) {
    values = unwrap(arrow::compute::Cast(*values, value_type_of(values->type()),
                                         arrow::compute::CastOptions::Safe(), kernels()));
  }
  if (arrow::is_numeric(values->type_id())) {
    values = unwrap(arrow::compute::Cast(*values, arrow::float64(),
                                         arrow::compute::CastOptions::Unsafe(), kernels()));
  }
  const Schema schema = arrow::schema({block->field(index)->WithType(values->type())});
  return {*arrow::Table::Make(schema, {values}), {{name}}, place};
}

/// Users rely on a value to stay on its side of a split, so this must never change.
uint64_t hash_key(std::string_view key) {
  uint64_t hash = 0;
  for (const char byte : key) hash = random_at(hash, static_cast<uint8_t>(byte));
  return hash;
}

bool is_within(uint64_t bits, double share) {
  return std::ldexp(static_cast<double>(bits >> 11U), -53) < share;
}

/// Turns each class's size into how many of its rows are taken.
std::vector<int64_t> quotas_for(const std::vector<int64_t>& sizes, const Stratify& operation) {
  std::vector<int64_t> quotas(sizes.size());
  if (!operation.rows) {
    std::ranges::transform(sizes, quotas.begin(), [&](int64_t size) {
      return static_cast<int64_t>(static_cast<double>(size) * operation.share);
    });
    return quotas;
  }
  // Rounding a running total gives each class its share to within a row, and the exact sum.
  const int64_t total = std::reduce(sizes.begin(), sizes.end());
  __int128_t seen = 0;
  int64_t given = 0;
  for (size_t index = 0; index < sizes.size(); ++index) {
    seen += sizes[index];
    quotas[index] = static_cast<int64_t>(((seen * *operation.rows) + (total / 2)) / total) - given;
    given += quotas[index];
  }
  return quotas;
}

}  // namespace

Schema run(const Sample& operation, const Workshop& workshop, const Emit& emit) {
  const std::unique_ptr<Upstream> input = workshop.open({0, workshop.place(0)});
  // Another sequence than that of a shuffle with the same seed.
  const uint64_t seed = random_at(operation.seed.in_epoch(workshop.epoch), -1U);
  int64_t position = workshop.place(0).index;
  while (const Table block = input->next()) {
    workshop.mark({}, {input->place_of(position)});
    std::optional<RowKeys> keys;
    if (operation.column) keys = value_keys(block, *operation.column, workshop.input_name());
    emit_kept(block, emit, [&](int64_t row) {
      const uint64_t bits = keys ? hash_key((*keys)[row]) : random_at(seed, position + row);
      return is_within(bits, operation.share) != operation.complement;
    });
    position += block->num_rows();
  }
  return input->schema();
}

Schema run(const Stratify& operation, const Workshop& workshop, const Emit& emit) {
  std::unordered_map<std::string, size_t> classes;
  std::vector<int64_t> left;
  const auto class_of = [&](std::string_view key) {
    const auto [entry, is_new] = classes.try_emplace(std::string(key), classes.size());
    if (is_new) left.push_back(0);
    return entry->second;
  };
  const auto keys_in = [&](const Table& block) {
    return RowKeys(*block, {{operation.column}}, workshop.input_name());
  };
  std::unique_ptr<Upstream> input = workshop.open({});
  while (const Table block = input->next()) {
    const RowKeys keys = keys_in(block);
    for (int64_t row = 0; row < keys.size(); ++row) {
      const size_t index = class_of(keys[row]);
      ++left[index];
    }
  }
  const std::vector<int64_t> quotas = quotas_for(left, operation);
  input = workshop.open({});
  while (const Table block = input->next()) {
    const RowKeys keys = keys_in(block);
    emit_kept(block, emit, [&](int64_t row) {
      const size_t index = class_of(keys[row]);
      return (left[index]-- <= quotas.at(index)) != operation.complement;
    });
  }
  return input->schema();
}

}  // namespace headrace
