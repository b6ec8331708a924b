#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "block/schema.h"
#include "cluster/unit.h"

namespace headrace::cluster {

/// The blocks of a materialised dataset, or of a user's tables, wherever they lie.
struct Store {
  /// Moves all that has come to the store. Throws Error if a schema conflicts with an earlier one.
  void take_from(sched::SliceQueue& stream, const std::string& origin);
  /// Only of a store that was filled that way.
  [[nodiscard]] protocol::Filled describe() const;

  std::vector<Piece> blocks;
  std::optional<std::string> empty_schema;
  std::optional<WidestSchema> schema;
  std::string last_schema;
  int64_t rows = 0;
  int64_t bytes = 0;
  uint64_t digest = 0;
};

}  // namespace headrace::cluster
