#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

#include "position/position.h"

namespace headrace::data::detail {

/// An iterator's position as users keep it: a mark, a version, and numbers that end with a check.
struct State {
  /// Throws Error unless it is whole, and of the plan that has this fingerprint.
  static State parse(std::string_view text, uint64_t fingerprint);
  [[nodiscard]] std::string text(uint64_t fingerprint) const;

  Position position;
  /// Its last in the epoch before, which a slower consumer may still be in.
  std::optional<Position> before;
};

}  // namespace headrace::data::detail
