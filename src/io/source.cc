#include "io/source.h"

#include "io/parquet_source.h"
#include "io/range_source.h"
#include "io/whole_files.h"

namespace headrace {

std::unique_ptr<Source> open_source(const SourceSpec& spec, int64_t block_bytes) {
  if (const auto* range = std::get_if<RangeInput>(&spec.input)) {
    return open_range(*range, spec.parts, block_bytes);
  }
  if (const auto* files = std::get_if<WholeFilesInput>(&spec.input)) {
    return open_whole_files(open_file_system(spec.file_system), *files, spec.parts, block_bytes,
                            spec.skips_unreadable);
  }
  return open_parquet(open_file_system(spec.file_system), std::get<ParquetInput>(spec.input),
                      spec.parts, block_bytes, spec.skips_unreadable);
}

bool is_unreadable(const Error& error) {
  const ErrorKind kind = error.kind();
  return kind == ErrorKind::kNotFound || kind == ErrorKind::kDenied || kind == ErrorKind::kIo ||
         kind == ErrorKind::kInvalid;
}

SourceSpec for_readers(SourceSpec spec) {
  if (auto* parquet = std::get_if<ParquetInput>(&spec.input)) *parquet = {};
  if (auto* files = std::get_if<WholeFilesInput>(&spec.input)) files->listing = {};
  return spec;
}

}  // namespace headrace
