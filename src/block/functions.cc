#include "block/functions.h"

#include <arrow/array/array_base.h>
#include <arrow/compute/api_scalar.h>
#include <arrow/compute/cast.h>
#include <arrow/compute/exec.h>
#include <arrow/compute/function.h>
#include <arrow/compute/registry.h>
#include <arrow/scalar.h>
#include <arrow/type_traits.h>

#include <algorithm>
#include <initializer_list>
#include <string_view>

#include "block/block.h"
#include "block/kernels.h"
#include "block/value_types.h"

namespace headrace {
namespace {

using arrow::Datum;
using Operands = std::vector<Datum>;

bool is_one_of(std::string_view name, std::initializer_list<std::string_view> names) {
  return std::ranges::count(names, name) > 0;
}

arrow::Type::type id_of(const Datum& value) { return value.type()->id(); }

bool is_blank(const Datum& value) { return id_of(value) == arrow::Type::NA; }

/// It may round.
arrow::Status convert(Datum& value, const DataType& type) {
  return arrow::compute::Cast(value, arrow::compute::CastOptions::Unsafe(type), kernels())
      .Value(&value);
}

/// Few kernels take these types.
arrow::Status make_plain(Datum& value) {
  if (id_of(value) == arrow::Type::DICTIONARY) {
    ARROW_RETURN_NOT_OK(convert(value, value_type_of(value.type())));
  }
  switch (id_of(value)) {
    case arrow::Type::STRING_VIEW:
      return convert(value, arrow::large_utf8());
    case arrow::Type::BINARY_VIEW:
      return convert(value, arrow::large_binary());
    case arrow::Type::HALF_FLOAT:
      return convert(value, arrow::float32());
    default:
      return arrow::Status::OK();
  }
}

/// Arrow would refuse the integers that the other operand's type cannot hold exactly.
arrow::Status fit_integer(Datum& integer, const Datum& other, const std::string& function) {
  if (!arrow::is_integer(id_of(integer))) return arrow::Status::OK();
  const bool compares = is_comparison(function);
  if (arrow::is_floating(id_of(other))) {
    const bool exact_in_float = integer.type()->bit_width() <= 16;
    const bool keeps_type = exact_in_float || (integer.is_scalar() && !compares);
    return convert(integer, keeps_type ? other.type() : arrow::float64());
  }
  if (id_of(other) == arrow::Type::UINT64 && integer.is_scalar() && compares) {
    // Unlike either, this type holds both.
    return convert(integer, arrow::decimal128(20, 0));
  }
  if (id_of(other) == arrow::Type::UINT64 && integer.is_scalar() &&
      is_one_of(function, {"modulo", "floor_divide"})) {
    const auto safely = arrow::compute::CastOptions::Safe(arrow::uint64());
    integer = arrow::compute::Cast(integer, safely, kernels()).ValueOr(integer);
  }
  return arrow::Status::OK();
}

arrow::Result<Datum> call_kernel(const std::string& name, const Operands& operands,
                                 const arrow::compute::FunctionOptions* options = nullptr) {
  ARROW_ASSIGN_OR_RAISE(const auto function, kernels()->func_registry()->GetFunction(name));
  if (function->kind() != arrow::compute::Function::SCALAR && name != "cast") {
    return arrow::Status::Invalid("it is no function of one row");
  }
  return function->Execute(operands, options, kernels());
}

arrow::Result<Datum> join_text(Operands operands) {
  operands.emplace_back(std::string());
  if (std::ranges::count(operands, arrow::Type::LARGE_STRING, id_of) > 0) {
    for (Datum& operand : operands) ARROW_RETURN_NOT_OK(convert(operand, arrow::large_utf8()));
  }
  return call_kernel("binary_join_element_wise", operands);
}

/// A ratio may round up to a whole number, as 1 / 0.1 does, where the remainder says it is less.
arrow::Result<Datum> floor_divide_fractions(const Operands& operands) {
  ARROW_ASSIGN_OR_RAISE(const Datum ratio, call_kernel("divide", operands));
  ARROW_ASSIGN_OR_RAISE(Datum rough, call_kernel("floor", {ratio}));
  if (!arrow::is_floating(id_of(ratio))) return rough;
  ARROW_ASSIGN_OR_RAISE(const Datum rest, call_kernel("modulo", operands));
  ARROW_ASSIGN_OR_RAISE(const Datum whole, call_kernel("subtract", {operands.at(0), rest}));
  ARROW_ASSIGN_OR_RAISE(const Datum times, call_kernel("divide", {whole, operands.at(1)}));
  ARROW_ASSIGN_OR_RAISE(const Datum exact, call_kernel("round", {times}));
  ARROW_ASSIGN_OR_RAISE(const Datum is_known, call_kernel("is_finite", {exact}));
  return call_kernel("if_else", {is_known, exact, rough});
}

/// Arrow would read text as numbers, and has no kernel for a set of no type.
arrow::Result<Datum> look_up(const Datum& values, const arrow::compute::SetLookupOptions& given) {
  arrow::compute::SetLookupOptions options = given;
  if (is_blank(options.value_set)) ARROW_RETURN_NOT_OK(convert(options.value_set, values.type()));
  if (arrow::is_numeric(id_of(values)) && arrow::is_string(id_of(options.value_set))) {
    return arrow::Status::Invalid("its values are text. Use cast() to change a type");
  }
  return call_kernel("is_in", {values}, &options);
}

arrow::Result<Datum> call_on_plain(const std::string& name, Operands operands,
                                   const arrow::compute::FunctionOptions* options) {
  const auto all_are = [&](bool (*test)(arrow::Type::type)) {
    return std::ranges::all_of(operands, test, id_of);
  };
  if (name == "add_checked" && all_are(arrow::is_string)) return join_text(std::move(operands));
  if (name == "is_in" && options != nullptr) {
    return look_up(operands.at(0), static_cast<const arrow::compute::SetLookupOptions&>(*options));
  }
  if (name == "true_divide") {
    if (all_are(arrow::is_integer)) {
      for (Datum& operand : operands) ARROW_RETURN_NOT_OK(convert(operand, arrow::float64()));
    }
    return call_kernel("divide", operands);
  }
  if (name != "floor_divide") return call_kernel(name, operands, options);
  if (!all_are(arrow::is_integer)) return floor_divide_fractions(operands);
  ARROW_ASSIGN_OR_RAISE(const Datum rest, call_kernel("modulo", operands));
  ARROW_ASSIGN_OR_RAISE(const Datum whole, call_kernel("subtract_checked", {operands.at(0), rest}));
  return call_kernel("divide_checked", {whole, operands.at(1)});
}

/// The type that a column of only nulls must take for the function to tell it from a value.
DataType type_for_blank(const std::string& name, const arrow::compute::FunctionOptions* options) {
  if (is_one_of(name, {"and_kleene", "or_kleene", "invert"})) return arrow::boolean();
  if (name != "is_in" || options == nullptr) return arrow::null();
  return static_cast<const arrow::compute::SetLookupOptions&>(*options).value_set.type();
}

}  // namespace

bool is_comparison(const std::string& function) {
  return is_one_of(function,
                   {"equal", "not_equal", "less", "less_equal", "greater", "greater_equal"});
}

arrow::Result<Datum> call_function(const std::string& name, Operands operands,
                                   const arrow::compute::FunctionOptions* options) {
  for (Datum& operand : operands) {
    ARROW_RETURN_NOT_OK(is_blank(operand) ? convert(operand, type_for_blank(name, options))
                                          : make_plain(operand));
  }
  if (operands.size() == 2) {
    ARROW_RETURN_NOT_OK(fit_integer(operands[0], operands[1], name));
    ARROW_RETURN_NOT_OK(fit_integer(operands[1], operands[0], name));
  }
  auto result = call_on_plain(name, operands, options);
  if (std::ranges::none_of(operands, is_blank)) return result;
  if (is_one_of(name, {"cast", "is_null", "is_valid", "is_in"})) return result;
  if (is_comparison(name)) return Datum(arrow::MakeNullScalar(arrow::boolean()));
  // A type chosen for want of values could conflict with that of the blocks that have some.
  if (result.ok() && result->null_count() < result->length()) return result;
  return Datum(arrow::MakeNullScalar(arrow::null()));
}

}  // namespace headrace
