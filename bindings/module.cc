#include <arrow/util/config.h>

#include "bindings.h"

NB_MODULE(_core, module) {  // NOLINT: the macro's own style
  using namespace headrace::bindings;
  // Daemon threads and forked children legitimately hold objects at exit.
  nb::set_leak_warnings(false);
  module.attr("ARROW_VERSION") = ARROW_VERSION_STRING;
  bind_errors();
  bind_batch(module);
  bind_processes(module);
  bind_cluster(module);
  bind_derived(module);
  bind_positions(module);
  bind_engine(module);
  bind_storage(module);
  bind_plan(module);
  bind_stream(module);
  bind_numpy_batches(module);
  bind_rows(module);
  bind_worker(module);
  bind_features(module);
  bind_text(module);
  bind_inspect(module);
  bind_write(module);
}
