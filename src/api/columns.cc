#include "api/columns.h"

#include <arrow/array/array_binary.h>
#include <arrow/array/array_dict.h>
#include <arrow/type_traits.h>

namespace headrace::data::detail {

arrow::Type::type stored_as(const arrow::DataType& type) {
  if (type.id() == arrow::Type::HALF_FLOAT) return arrow::Type::UINT16;
  if (!arrow::is_temporal(type.id()) && type.id() != arrow::Type::DURATION) return type.id();
  return type.bit_width() == 64 ? arrow::Type::INT64 : arrow::Type::INT32;
}

std::string_view text_at(const arrow::Array& array, int64_t row, std::string_view name) {
  switch (array.type_id()) {
    case arrow::Type::STRING:
    case arrow::Type::BINARY:
      return static_cast<const arrow::BinaryArray&>(array).GetView(row);
    case arrow::Type::LARGE_STRING:
    case arrow::Type::LARGE_BINARY:
      return static_cast<const arrow::LargeBinaryArray&>(array).GetView(row);
    case arrow::Type::STRING_VIEW:
    case arrow::Type::BINARY_VIEW:
      return static_cast<const arrow::BinaryViewArray&>(array).GetView(row);
    case arrow::Type::FIXED_SIZE_BINARY:
      return static_cast<const arrow::FixedSizeBinaryArray&>(array).GetView(row);
    case arrow::Type::DICTIONARY: {
      const auto& coded = static_cast<const arrow::DictionaryArray&>(array);
      return text_at(*coded.dictionary(), coded.GetValueIndex(row), name);
    }
    default:
      throw wrong_type(name, *array.type(), "strings or bytes");
  }
}

SchemaError wrong_type(std::string_view name, const arrow::DataType& type,
                       const std::string& asked) {
  return SchemaError("column \"" + std::string(name) + "\" is " + type.ToString() +
                     ", and was asked for as " + asked);
}

SchemaError has_nulls(std::string_view name, const std::string& remedy) {
  return SchemaError("column \"" + std::string(name) + "\" has nulls: " + remedy);
}

}  // namespace headrace::data::detail
