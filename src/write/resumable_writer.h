#pragma once

#include "io/file_format.h"
#include "io/file_system.h"
#include "write/intake.h"
#include "write/progress.h"
#include "write/write_options.h"

namespace headrace {

/// Like `write_dataset`, but it commits as it goes, and keeps what it has committed if it throws.
///
/// `input` gives the rows after the position of `resumption.progress`, and is used only in its
/// first phase. While it waits it should call `throw_if_interrupted`, which is when rows that came
/// earlier are committed. If it throws Error, they all are.
void write_resumably(const WriteInput& input, const FileSystem& files, const FileFormat& format,
                     const WriteOptions& options, const Resumption& resumption);

/// For a write whose files are final: puts them in place, or checks that they still are.
void finish_resumed_write(const FileSystem& files, const Destination& destination,
                          const Resumption& resumption, const Notices& notices);

}  // namespace headrace
