#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "block/schema.h"
#include "cluster/unit.h"

namespace headrace::cluster {

/// Follows the schema that holds some blocks, which their stage has described.
class BlocksSchema {
 public:
  /// Returns whether it has changed. Throws an Error, which names `origin`, at a conflict.
  bool add(const Block& block, const std::string& origin);
  /// Null before the first block.
  [[nodiscard]] Schema get() const { return widest_ ? widest_->get() : nullptr; }

 private:
  std::optional<WidestSchema> widest_;
  std::shared_ptr<const std::string> last_;
};

/// The blocks of a materialised dataset, or of a user's tables, wherever they lie.
struct Store {
  /// Moves all that has come to the store. Throws Error if a schema conflicts with an earlier one.
  void take_from(sched::SliceQueue& stream, const std::string& origin);
  /// Only of a store that was filled that way.
  [[nodiscard]] protocol::Filled describe() const;

  std::vector<Piece> blocks;
  std::vector<int64_t>
      lots;  ///< Those of the blocks. This and the rest are set only by `take_from`.
  std::optional<std::string> empty_schema;
  BlocksSchema schema;
  int64_t rows = 0;
  int64_t bytes = 0;
  uint64_t digest = 0;
};

}  // namespace headrace::cluster
