#include "write/stream_schema.h"

#include <arrow/array/array_dict.h>
#include <arrow/table.h>
#include <arrow/type_traits.h>
#include <arrow/util/key_value_metadata.h>

#include <algorithm>

#include "block/block.h"
#include "block/schema.h"
#include "headrace/error.h"
#include "memory/recycling_pool.h"

namespace headrace {
namespace {

bool holds_pickles(const Field& field) {
  return is_pickled(field) || std::ranges::any_of(field->type()->fields(), holds_pickles);
}

void check_columns(const arrow::Schema& schema) {
  if (schema.num_fields() == 0) {
    throw Error(ErrorKind::kInvalid, "cannot write rows that have no columns");
  }
  column_indices(schema, schema.field_names(), "the rows to write");
  for (const Field& field : schema.fields()) {
    if (!holds_pickles(field)) continue;
    throw Error(ErrorKind::kInvalid,
                "cannot write column \"" + field->name() +
                    "\": it holds Python objects that Arrow has no type for. Convert them to "
                    "numbers, strings, bytes, arrays, lists or dicts, or drop the column");
  }
}

}  // namespace

Table StreamSchema::as_declared(const Table& block) const try {
  column_indices(*declared_, block->schema()->field_names(), "schema=");
  return conform(block, declared_);
} catch (const Error& error) {
  throw Error(ErrorKind::kSchema, std::string("the rows do not fit schema=: ") + error.what());
}

Schema StreamSchema::with_wide_enough_indices(const arrow::Table& block) {
  Schema schema = block.schema();
  for (int i = 0; i < block.num_columns(); ++i) {
    const Field field = block.field(i);
    if (field->type()->id() != arrow::Type::DICTIONARY) continue;
    const auto& type = static_cast<const arrow::DictionaryType&>(*field->type());
    if (type.bit_width() >= 32 || !arrow::is_base_binary_like(type.value_type()->id())) continue;
    const auto [entry, is_new] = values_.try_emplace(field->name());
    Values& values = entry->second;
    if (is_new) {
      values.all = unwrap(arrow::DictionaryUnifier::Make(type.value_type(), recycling_pool()));
    }
    const int bits = type.bit_width() - (arrow::is_signed_integer(type.index_type()->id()) ? 1 : 0);
    const auto is_too_far = [bits](int32_t place) { return place >= (1 << bits); };
    for (const Array& chunk : block.column(i)->chunks()) {
      const Array& dictionary = static_cast<const arrow::DictionaryArray&>(*chunk).dictionary();
      if (!values.all || (values.latest && values.latest->Equals(dictionary))) continue;
      values.latest = dictionary;
      std::shared_ptr<arrow::Buffer> places;
      if (!values.all->Unify(*dictionary, &places).ok() ||
          std::ranges::any_of(places->span_as<int32_t>(), is_too_far)) {
        values = {};
      }
    }
    if (!values.all) {
      const DataType wide = arrow::dictionary(arrow::int32(), type.value_type(), type.ordered());
      schema = unwrap(schema->SetField(i, field->WithType(wide)));
    }
  }
  return schema;
}

Table StreamSchema::admit(Table block) {
  if (!widest_ || !widest_->Equals(*block->schema(), /*check_metadata=*/true)) {
    check_columns(*block->schema());
  }
  if (declared_) block = as_declared(block);
  widen_to(with_wide_enough_indices(*block));
  return block;
}

void StreamSchema::widen_to(const Schema& schema) {
  const Schema wider = widest_ ? widen(widest_, schema, "one block", "a later one") : schema;
  if (wider == widest_) return;
  widest_ = wider;
  arrow::FieldVector fields;
  for (int i = 0; i < wider->num_fields(); ++i) {
    const Field& field = wider->field(i);
    fields.push_back(declared_ ? declared_->field(i)->WithType(field->type())
                               : without_guess(field));
  }
  Schema clean = arrow::schema(std::move(fields), declared_ ? declared_->metadata() : nullptr);
  check_columns(*clean);
  if (!current_ || !current_->Equals(*clean, /*check_metadata=*/true)) current_ = std::move(clean);
}

}  // namespace headrace
