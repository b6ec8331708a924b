#include "api/errors.h"

#include "api/job.h"

namespace headrace::data::detail {

void throw_typed(const Error& error) {
  switch (error.kind()) {
    case ErrorKind::kNotFound:
      throw NotFoundError(error.what());
    case ErrorKind::kIo:
      throw IoError(error.what());
    case ErrorKind::kInvalid:
      throw InvalidError(error.what());
    case ErrorKind::kSchema:
      throw SchemaError(error.what());
    case ErrorKind::kUnknownColumn:
      throw UnknownColumnError(error.what());
    case ErrorKind::kDenied:
      throw DeniedError(error.what());
    default:
      give_way_to_exit();
      throw EngineError(error.what());
  }
}

int64_t at_least(int64_t least, const std::string& name, int64_t value) {
  if (value >= least) return value;
  throw InvalidError(name + " must be at least " + std::to_string(least) + ", not " +
                     std::to_string(value));
}

int64_t positive(const std::string& name, std::optional<int64_t> value) {
  return value ? at_least(1, name, *value) : 0;
}

}  // namespace headrace::data::detail
