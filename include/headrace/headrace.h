#pragma once

// The whole C++ API. docs/cpp.md is its guide.

// IWYU pragma: begin_exports
#include "headrace/batch.h"
#include "headrace/dataset.h"
#include "headrace/error.h"
#include "headrace/job.h"
#include "headrace/read.h"
#include "headrace/stats.h"
// IWYU pragma: end_exports
