#pragma once

#include <arrow/array/data.h>

#include <concepts>
#include <cstdint>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "headrace/batch.h"

namespace headrace::data {

/// One row, as a predicate sees it. It is valid only during the call.
class HEADRACE_API Row {
 public:
  /// `T` is a Number, bool or std::string_view. Throws as Batch does, also for a null.
  template <class T>
  [[nodiscard]] T get(std::string_view name) const {
    if constexpr (std::same_as<T, std::string_view>) {
      return text(name);
    } else if constexpr (std::same_as<T, bool>) {
      return truth(name);
    } else {
      static_assert(Number<T>, "a value is a number, a bool or a std::string_view");
      return value(name, arrow::CTypeTraits<T>::ArrowType::type_id)
          .template GetValues<T>(1)[index_];
    }
  }
  [[nodiscard]] bool is_null(std::string_view name) const;

 private:
  friend detail::Access;
  struct Column {
    std::string name;
    std::shared_ptr<arrow::Array> array;
    arrow::Type::type stored_as;
  };

  explicit Row(const Batch& batch) : batch_(batch) {}
  [[nodiscard]] const Column& find(std::string_view name) const;
  [[nodiscard]] const arrow::ArrayData& value(std::string_view name, arrow::Type::type type) const;
  [[nodiscard]] std::string_view text(std::string_view name) const;
  [[nodiscard]] bool truth(std::string_view name) const;

  const Batch& batch_;
  int64_t index_ = 0;
  mutable std::vector<Column> found_;
};

}  // namespace headrace::data
