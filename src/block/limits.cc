#include "block/limits.h"

#include <arrow/type.h>

#include <algorithm>

#include "block/value_types.h"

namespace headrace {
namespace {

bool nests_within(const arrow::DataType& type, int levels) {
  if (type.id() == arrow::Type::EXTENSION) return nests_within(storage_of(type), levels);
  return std::ranges::all_of(type.fields(), [&](const auto& child) {
    return levels > 0 && nests_within(*child->type(), levels - 1);
  });
}

}  // namespace

Error nested_too_deeply(const std::string& what) {
  return {ErrorKind::kInvalid,
          what + " is nested beyond the limit of " + std::to_string(kDeepestNesting) + " levels"};
}

void check_limits(const arrow::Schema& schema, const std::string& place) {
  if (schema.num_fields() > kMostColumns) {
    throw Error(ErrorKind::kInvalid, place + " has " + std::to_string(schema.num_fields()) +
                                         " columns, beyond the limit of " +
                                         std::to_string(kMostColumns));
  }
  for (const auto& field : schema.fields()) {
    if (!nests_within(*field->type(), kDeepestNesting)) {
      throw nested_too_deeply("column \"" + field->name() + "\" of " + place);
    }
  }
}

}  // namespace headrace
