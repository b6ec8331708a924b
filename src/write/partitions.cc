#include "write/partitions.h"

#include <arrow/array/array_binary.h>
#include <arrow/array/array_dict.h>
#include <arrow/array/array_primitive.h>
#include <arrow/array/builder_base.h>
#include <arrow/compute/api_vector.h>
#include <arrow/compute/cast.h>
#include <arrow/compute/exec.h>
#include <arrow/table.h>
#include <arrow/type_traits.h>
#include <arrow/util/uri.h>

#include <algorithm>
#include <numeric>
#include <unordered_map>

#include "block/block.h"
#include "block/schema.h"
#include "io/labels.h"
#include "memory/recycling_pool.h"

namespace headrace {
namespace {

namespace compute = arrow::compute;

/// Each row's group, and each group's folder.
struct Groups {
  std::vector<int32_t> of_row;
  std::vector<std::string> folders;
};

/// Readers skip a folder whose name starts with `_` or `.`, so those are escaped too.
std::string escaped_name(const std::string& name) {
  std::string text = arrow::util::UriEscape(name);
  if (text.starts_with('_')) return text.replace(0, 1, "%5F");
  if (text.starts_with('.')) return text.replace(0, 1, "%2E");
  return text;
}

Groups group_by(const arrow::Table& table, const std::string& name) {
  const std::string prefix = escaped_name(name) + "=";
  const std::string context = "cannot partition by column \"" + name + "\"";
  Groups groups{std::vector<int32_t>(table.num_rows()), {prefix + kHiveNull + "/"}};
  arrow::Datum column = table.GetColumnByName(name);
  if (!table.GetColumnByName(name) || column.type()->id() == arrow::Type::NA) return groups;
  compute::ExecContext kernels(recycling_pool());
  const auto cast = [&](const arrow::Datum& values, const DataType& type) {
    return unwrap(compute::Cast(values, type, compute::CastOptions::Safe(), &kernels), context);
  };
  if (column.type()->id() == arrow::Type::DICTIONARY) column = cast(column, arrow::large_utf8());
  const auto encoded = unwrap(
      compute::DictionaryEncode(column, compute::DictionaryEncodeOptions::Defaults(), &kernels),
      context);
  // The chunks share one dictionary.
  const arrow::ArrayVector chunks = encoded.chunks();
  const Array values = static_cast<const arrow::DictionaryArray&>(*chunks.back()).dictionary();
  const auto texts = cast(values, arrow::large_utf8()).array_as<arrow::LargeStringArray>();
  std::vector<int32_t> group_of_value;
  for (int64_t i = 0; i < texts->length(); ++i) {
    const std::string_view text = texts->GetView(i);
    const bool is_null =
        text == kHiveNull || (arrow::is_floating(values->type_id()) && text == "nan");
    group_of_value.push_back(is_null ? 0 : static_cast<int32_t>(groups.folders.size()));
    if (!is_null) groups.folders.push_back(prefix + arrow::util::UriEscape(text) + "/");
  }
  auto row = groups.of_row.begin();
  for (const Array& chunk : chunks) {
    const auto* indices = chunk->data()->GetValues<int32_t>(1);
    for (int64_t i = 0; i < chunk->length(); ++i) {
      *row++ = chunk->IsNull(i) ? 0 : group_of_value[indices[i]];
    }
  }
  return groups;
}

/// The pairs that occur, in order of appearance.
Groups combine(const Groups& outer, const Groups& inner) {
  Groups groups{std::vector<int32_t>(outer.of_row.size()), {}};
  std::unordered_map<int64_t, int32_t> known;
  for (size_t row = 0; row < outer.of_row.size(); ++row) {
    const int32_t first = outer.of_row[row];
    const int32_t second = inner.of_row[row];
    const auto [entry, is_new] = known.try_emplace((int64_t{first} << 32) | second,
                                                   static_cast<int32_t>(groups.folders.size()));
    if (is_new) groups.folders.push_back(outer.folders[first] + inner.folders[second]);
    groups.of_row[row] = entry->second;
  }
  return groups;
}

/// For the types that Take lacks, such as views of strings. The rows ascend.
arrow::Result<arrow::Datum> take_one_by_one(const arrow::ChunkedArray& column,
                                            const arrow::Int32Array& rows) {
  ARROW_ASSIGN_OR_RAISE(const auto builder, arrow::MakeBuilder(column.type(), recycling_pool()));
  int64_t next = 0;
  int64_t start = 0;
  for (const Array& chunk : column.chunks()) {
    const arrow::ArraySpan values(*chunk->data());
    for (; next < rows.length() && rows.Value(next) < start + chunk->length(); ++next) {
      ARROW_RETURN_NOT_OK(builder->AppendArraySlice(values, rows.Value(next) - start, 1));
    }
    start += chunk->length();
  }
  ARROW_ASSIGN_OR_RAISE(const Array taken, builder->Finish());
  return std::make_shared<arrow::ChunkedArray>(taken);
}

Table take(const Table& table, const Array& rows) {
  compute::ExecContext kernels(recycling_pool());
  arrow::ChunkedArrayVector columns;
  for (int i = 0; i < table->num_columns(); ++i) {
    auto taken =
        compute::Take(table->column(i), rows, compute::TakeOptions::NoBoundsCheck(), &kernels);
    if (taken.status().IsNotImplemented()) {
      taken = take_one_by_one(*table->column(i), static_cast<const arrow::Int32Array&>(*rows));
    }
    if (!taken.ok()) {
      check(taken.status(), "cannot partition column \"" + table->field(i)->name() + "\"");
    }
    columns.push_back(taken->chunked_array());
  }
  return arrow::Table::Make(table->schema(), std::move(columns), rows->length());
}

}  // namespace

void split_by_folder(const Table& table, const std::vector<std::string>& columns,
                     const std::function<void(const std::string&, Table)>& emit) {
  Groups groups{std::vector<int32_t>(table->num_rows()), {""}};
  std::vector<std::string> present;
  for (const std::string& name : columns) {
    groups = combine(groups, group_by(*table, name));
    if (table->GetColumnByName(name)) present.push_back(name);
  }
  const Table rest =
      unwrap(table->SelectColumns(other_column_indices(*table->schema(), present, "one block")));
  if (groups.folders.size() == 1) return emit(groups.folders.front(), rest);

  std::vector<int64_t> starts(groups.folders.size() + 1);
  for (const int32_t group : groups.of_row) ++starts[group + 1];
  std::partial_sum(starts.begin(), starts.end(), starts.begin());
  std::vector<int32_t> order(groups.of_row.size());
  std::vector<int64_t> next = starts;
  for (int32_t row = 0; const int32_t group : groups.of_row) order[next[group]++] = row++;
  const arrow::Int32Array rows(table->num_rows(), arrow::Buffer::FromVector(std::move(order)));
  for (size_t group = 0; group < groups.folders.size(); ++group) {
    emit(groups.folders[group],
         take(rest, rows.Slice(starts[group], starts[group + 1] - starts[group])));
  }
}

}  // namespace headrace
