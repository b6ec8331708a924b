#pragma once

#include <memory>
#include <string>

#include "engine/session.h"

namespace headrace::data::detail {

/// The connection to this process's engine, which it starts if there is none. Throws Error.
std::shared_ptr<Session> current_session();

void warn(const std::string& text);

/// Stands around a use of storage. An exit destroys statics in reverse order, so only a handler
/// that is registered after the S3 client has started can stop it in time.
class StorageUse {
 public:
  explicit StorageUse(const FileSystemSpec& files)
      : is_s3_(std::holds_alternative<S3Files>(files)) {}
  StorageUse(const StorageUse&) = delete;
  StorageUse& operator=(const StorageUse&) = delete;
  ~StorageUse();

 private:
  bool is_s3_;
};

}  // namespace headrace::data::detail
