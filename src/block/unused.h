#pragma once

#include <arrow/type_fwd.h>

#include <memory>
#include <vector>

namespace headrace {

/// Arrow's kernels pass on all the buffers of string views, and merge dictionaries whole, so rows
/// that are gathered again and again would drag the whole stream along. This returns `gathered`
/// without those. A dictionary that is no larger than one of the `sources`' stays as it is.
std::shared_ptr<arrow::ArrayData> without_unused(
    const std::shared_ptr<arrow::ArrayData>& gathered,
    const std::vector<const arrow::ArrayData*>& sources);

/// Whether Arrow's `Take` would keep the items of rows that it leaves out.
bool has_list_views(const arrow::DataType& type);

}  // namespace headrace
