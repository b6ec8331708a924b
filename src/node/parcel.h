#pragma once

#include <arrow/buffer.h>

#include <cstdint>
#include <memory>
#include <optional>
#include <span>
#include <vector>

#include "os/fd.h"

// Blocks on their way from one node to another, in one buffer.

namespace headrace::cluster {

/// Where a block's bytes are, for a thread that is not the engine's. Someone else keeps them there.
struct Spot {
  std::span<uint8_t> memory;
  const Fd* file = nullptr;  ///< If set, they are in it instead.
  int64_t offset = 0;
  int64_t size = 0;

  void write(std::span<const uint8_t> bytes) const;
};

struct Excerpt {
  Spot block;
  int64_t first = 0;
  int64_t rows = 0;
};

/// Encodes each as a block of its own. One that is not set stands for a block that is missing.
std::shared_ptr<arrow::Buffer> pack_parcel(std::span<const std::optional<Excerpt>> excerpts);
/// Returns each block's bytes, which are none if it is missing. Throws Error unless it has `count`.
std::vector<std::span<const uint8_t>> unpack_parcel(std::span<const uint8_t> parcel, size_t count);

}  // namespace headrace::cluster
