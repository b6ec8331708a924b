#pragma once

#include <arrow/io/type_fwd.h>

#include <memory>
#include <string>

namespace headrace {

/// The codec that a path's extension stands for, or "" if it stands for none.
std::string codec_for(const std::string& path);

/// Reads `input` through a codec that Arrow knows by this name. Throws Error for any other name.
std::shared_ptr<arrow::io::InputStream> decompressed(
    const std::shared_ptr<arrow::io::InputStream>& input, const std::string& codec);

}  // namespace headrace
