#pragma once

#include <arrow/type_fwd.h>

#include <string>

#include "headrace/error.h"

namespace headrace {

/// Both are what Arrow can carry: through a Parquet footer, and through its C interface.
inline constexpr int kMostColumns = 999'999;
inline constexpr int kDeepestNesting = 62;

/// Throws Error for a schema beyond those limits. `place` says where it comes from.
void check_limits(const arrow::Schema& schema, const std::string& place);

/// `what` is a column, as a message would name it.
Error nested_too_deeply(const std::string& what);

}  // namespace headrace
