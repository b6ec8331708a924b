#pragma once

#include <arrow/compute/expression.h>
#include <arrow/datum.h>

#include <string>
#include <vector>

#include "block/block.h"

// Expressions are Arrow's, in its encoding. We walk them ourselves, because some operators depend
// on the types of their operands, and those may differ from one block to the next.

namespace headrace {

using Expression = arrow::compute::Expression;

Expression decode_expression(const std::string& bytes);

/// The columns that it reads, each once.
std::vector<std::string> columns_of(const Expression& expression);
/// The column's name if the expression is just a column, and otherwise null.
const std::string* as_column(const Expression& expression);

/// A value for each row of the table. Throws an Error that names `stage`.
std::shared_ptr<arrow::ChunkedArray> evaluate(const Expression& expression,
                                              const arrow::Table& table, const std::string& stage);

}  // namespace headrace
