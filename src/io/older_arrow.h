#pragma once

#include <cstdint>
#include <string>

#include "headrace/error.h"

// The C++ library also builds against Arrow 25, which lacks these.

namespace headrace {

template <class ParseOptions>
void set_pad_short_rows(ParseOptions& options, bool pads) {
  if constexpr (requires { options.pad_short_rows; }) {
    options.pad_short_rows = pads;
  } else if (pads) {
    throw Error(ErrorKind::kInvalid, "pad_short_rows needs a later Arrow");
  }
}

template <class ReaderProperties>
void limit_schema_depth(ReaderProperties& properties, int32_t depth) {
  if constexpr (requires { properties.set_schema_depth_limit(depth); }) {
    properties.set_schema_depth_limit(depth);
  }
}

template <class FileMetaData>
auto parse_metadata(const std::string& bytes, const auto& properties) {
  if constexpr (requires { FileMetaData::Make(bytes.data(), std::ssize(bytes), properties); }) {
    return FileMetaData::Make(bytes.data(), std::ssize(bytes), properties);
  } else {
    auto size = static_cast<uint32_t>(bytes.size());
    return FileMetaData::Make(bytes.data(), &size, properties);
  }
}

}  // namespace headrace
