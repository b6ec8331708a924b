#pragma once

#include "bindings.h"

namespace headrace::bindings {

void bind_cluster(nb::module_& module);

}  // namespace headrace::bindings
