#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <typeinfo>
#include <utility>

#include "headrace/error.h"

namespace headrace::data::detail {

/// Throws the class of the error's kind.
[[noreturn]] void throw_typed(const Error& error);

/// The seam at which the engine's one exception becomes the API's several.
template <class Action>
decltype(auto) typed(Action&& action) {
  try {
    return std::forward<Action>(action)();
  } catch (const Error& error) {
    if (typeid(error) != typeid(Error)) throw;  // it has passed here, or is of the user's own class
    throw_typed(error);
  }
}

/// These return the argument, or throw InvalidError. An optional that is not set gives 0.
int64_t at_least(int64_t least, const std::string& name, int64_t value);
int64_t positive(const std::string& name, std::optional<int64_t> value);

}  // namespace headrace::data::detail
