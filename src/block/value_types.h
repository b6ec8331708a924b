#pragma once

#include <arrow/extension_type.h>
#include <arrow/type.h>

#include "block/block.h"

// Each takes off one wrapping, and returns any other type as it is.

namespace headrace {

/// The type in which an extension type's values are laid out.
inline const arrow::DataType& storage_of(const arrow::DataType& type) {
  // NOLINTNEXTLINE(*-return-const-ref-from-parameter): a type is never a temporary
  if (type.id() != arrow::Type::EXTENSION) return type;
  return *static_cast<const arrow::ExtensionType&>(type).storage_type();
}
inline DataType storage_of(const DataType& type) {
  if (type->id() != arrow::Type::EXTENSION) return type;
  return static_cast<const arrow::ExtensionType&>(*type).storage_type();
}

/// The type of the values that a dictionary's codes stand for.
inline DataType value_type_of(const DataType& type) {
  if (type->id() != arrow::Type::DICTIONARY) return type;
  return static_cast<const arrow::DictionaryType&>(*type).value_type();
}

}  // namespace headrace
