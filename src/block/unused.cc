#include "block/unused.h"

#include <arrow/array/array_binary.h>
#include <arrow/array/array_dict.h>
#include <arrow/array/builder_binary.h>
#include <arrow/type_traits.h>

#include <algorithm>

#include "block/block.h"
#include "block/value_types.h"
#include "memory/recycling_pool.h"

namespace headrace {
namespace {

using Data = std::shared_ptr<arrow::ArrayData>;

Data copy_views(const Data& data) {
  data->type = arrow::binary_view();
  const arrow::BinaryViewArray views(data);
  arrow::BinaryViewBuilder builder(recycling_pool());
  for (const std::optional<std::string_view> value : views) {
    check(value ? builder.Append(*value) : builder.AppendNull());
  }
  return unwrap(builder.Finish())->data();
}

}  // namespace

Data without_unused(const Data& gathered, const std::vector<const arrow::ArrayData*>& sources) {
  Data data = gathered->Copy();
  data->type = storage_of(gathered->type);
  if (arrow::is_binary_view_like(data->type->id())) {
    data = copy_views(data);
  } else if (data->dictionary && std::ranges::all_of(sources, [&](const arrow::ArrayData* source) {
               return source->dictionary->length < data->dictionary->length;
             })) {
    data = unwrap(arrow::DictionaryArray(data).Compact(recycling_pool()))->data()->Copy();
    data->dictionary = without_unused(data->dictionary, {});
  }
  for (size_t child = 0; child < data->child_data.size(); ++child) {
    std::vector<const arrow::ArrayData*> children;
    children.reserve(sources.size());
    for (const auto* source : sources) children.push_back(source->child_data[child].get());
    data->child_data[child] = without_unused(data->child_data[child], children);
  }
  data->type = gathered->type;
  return data;
}

bool has_list_views(const arrow::DataType& type) {
  return arrow::is_list_view(type.id()) ||
         std::ranges::any_of(type.fields(), [](const auto& field) {
           return has_list_views(*storage_of(field->type()));
         });
}

}  // namespace headrace
