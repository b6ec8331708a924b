#pragma once

#include <functional>
#include <memory>

#include "block/block.h"
#include "headrace/dataset.h"

namespace headrace::data::detail {

/// The way to what the public classes keep private.
struct Access {
  static Batch batch_of(const Block& block);
  /// Throws if it has been moved from.
  static void require_rows(const Batch& batch);
  static Table table_of(const Batch& batch);
  /// For a batch that a function has given up, which is then as the next would get it from the
  /// engine. Returns whether nothing but the batch can reach its memory.
  static bool hand_over(Batch& batch);
  static Batch rows_where(const Batch& batch, const std::function<bool(const Row&)>& predicate);

  static Dataset dataset_of(Plan plan);
  static DataIterator iterator_of(std::shared_ptr<Seat> seat) {
    return DataIterator(std::move(seat));
  }
};

}  // namespace headrace::data::detail
