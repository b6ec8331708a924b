#include "block/cast.h"

#include <arrow/array/array_base.h>
#include <arrow/array/util.h>
#include <arrow/compute/cast.h>
#include <arrow/compute/exec.h>

#include <algorithm>

#include "block/value_types.h"
#include "memory/recycling_pool.h"

namespace headrace {
namespace {

using Data = std::shared_ptr<arrow::ArrayData>;

template <class Offset>
int64_t list_end(const arrow::ArrayData& list) {
  return list.length == 0 ? 0 : list.GetValues<Offset>(1)[list.length];
}

template <class Offset>
int64_t view_end(const arrow::ArrayData& views) {
  int64_t end = 0;
  for (int64_t row = 0; row < views.length; ++row) {
    end = std::max<int64_t>(end, views.GetValues<Offset>(1)[row] + views.GetValues<Offset>(2)[row]);
  }
  return end;
}

/// How many items each child of `parent` must have.
int64_t items_needed(const arrow::ArrayData& parent, const arrow::DataType& type) {
  switch (type.id()) {
    case arrow::Type::EXTENSION:
      return items_needed(parent, storage_of(type));
    case arrow::Type::LIST:
      return list_end<int32_t>(parent);
    case arrow::Type::LARGE_LIST:
      return list_end<int64_t>(parent);
    case arrow::Type::LIST_VIEW:
      return view_end<int32_t>(parent);
    case arrow::Type::LARGE_LIST_VIEW:
      return view_end<int64_t>(parent);
    case arrow::Type::FIXED_SIZE_LIST:
      return (parent.offset + parent.length) *
             static_cast<const arrow::FixedSizeListType&>(type).list_size();
    default:
      return parent.offset + parent.length;
  }
}

/// Where a nested part keeps its type, Arrow gives any null array in it the length of that part
/// (apache/arrow#43838). Such an array has no buffers, so its length is all there is to mend.
Data with_whole_nulls(const Data& data) {
  if (data->child_data.empty()) return data;
  const Data mended = data->Copy();
  for (Data& child : mended->child_data) {
    if (child->type->storage_id() == arrow::Type::NA) {
      const int64_t length = std::max(child->length, items_needed(*data, *data->type));
      child = arrow::ArrayData::Make(child->type, length, {nullptr}, length);
    } else {
      child = with_whole_nulls(child);
    }
  }
  return mended;
}

}  // namespace

arrow::Result<Array> checked_cast(const arrow::Array& array, const DataType& type) {
  arrow::compute::ExecContext context(recycling_pool());
  auto result = arrow::compute::Cast(array, type, arrow::compute::CastOptions::Safe(), &context);
  if (!result.ok()) return result;
  return arrow::MakeArray(with_whole_nulls((*result)->data()));
}

}  // namespace headrace
