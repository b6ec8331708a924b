#pragma once

#include <string>

#include "block/seed.h"
#include "headrace/options.h"

namespace headrace::data::detail {

inline Seed seed_of(const RandomOptions& options) {
  return {options.seed, options.reseed_after_execution};
}

/// For a plan's identity.
inline std::string settings_of(const Seed& seed) {
  return seed.value ? std::to_string(*seed.value) + (seed.reseeds ? " reseeds" : "") : "unseeded";
}

}  // namespace headrace::data::detail
