#pragma once

#include <cstdint>
#include <optional>
#include <tuple>

#include "position/place.h"
#include "position/row_set.h"

namespace headrace {

/// What an equal split does with its last rows, when they are fewer than its consumers.
enum class Remainder : uint8_t {
  kDrop,
  kKeep,  ///< The first ranks get one each.
  kPad,   ///< As for kKeep, and each of the other ranks gets one of those rows too.
};

/// How a stream is divided.
struct Dealing {
  int32_t consumers = 1;
  bool equal = false;
  Remainder remainder = Remainder::kDrop;
  int64_t round_rows = 0;  ///< If not 0, the rows in each round of an equal split.
  bool operator==(const Dealing&) const = default;
  static auto fields(auto& s) { return std::tie(s.consumers, s.equal, s.remainder, s.round_rows); }

  /// Whether the slowest consumer sets the others' pace.
  [[nodiscard]] bool keeps_step() const { return equal && consumers > 1; }
  /// Whether a rank gets the same rows on every run, and in the stream's order.
  [[nodiscard]] bool is_fixed() const { return equal || consumers == 1; }
  /// Only if it is.
  [[nodiscard]] int64_t share_of(int64_t rows, int32_t rank) const {
    const int64_t left = rows % consumers;
    const bool one_more =
        remainder == Remainder::kPad ? left > 0 : remainder == Remainder::kKeep && rank < left;
    return (rows / consumers) + (one_more ? 1 : 0);
  }
};

/// Which rows a consumer is being sent.
struct Dealt {
  RowRange indices;
  /// Places from which dealing would go on as it does: with these rows, and after them.
  std::optional<Place> before;
  std::optional<Place> after;
  static auto fields(auto& s) { return std::tie(s.indices, s.before, s.after); }
};

}  // namespace headrace
