#pragma once

#include <cstdint>

#include "os/fd.h"

namespace headrace {

class UdfHost;

/// A worker's main loop: runs the segments and tasks that the engine sends over `socket`, until it
/// is told to exit or the engine goes. `host` may be null if no step will be a Udf.
void serve_tasks(Fd socket, UdfHost* host);

/// For a sink's function: the number of the bundle that this thread has given it.
int64_t bundle_number();

}  // namespace headrace
