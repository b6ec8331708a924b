#pragma once

#include <cstdint>
#include <vector>

#include "cluster/messages.h"

namespace headrace::cluster {

/// Where a pass's consumers are, or are expected.
struct Audience {
  /// By rank, if each lot belongs to one: lot k to rank k modulo their number. Otherwise empty.
  std::vector<NodeId> owners;
  std::vector<NodeId> homes;     ///< The nodes that have any.
  std::vector<int32_t> readers;  ///< How many each node has.
  /// False while a consumer may be about to turn up on a node that has none.
  bool is_settled = true;

  /// Consecutive lots, one for each rank, make a *wave*.
  [[nodiscard]] int64_t wave_of(int64_t lot) const {
    return owners.empty() ? lot : lot / std::ssize(owners);
  }
};

}  // namespace headrace::cluster
