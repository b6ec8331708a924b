#include <nanobind/stl/string.h>
#include <nanobind/stl/vector.h>

#include "bindings.h"
#include "memory/recycling_pool.h"
#include "os/fork_server.h"
#include "os/launcher.h"

namespace headrace::bindings {
namespace {

nb::object serve(const nb::callable& fork) {
  const std::optional<ForkedChild> child = serve_forks(
      [&](const std::string& payload) { return nb::cast<pid_t>(fork(to_bytes(payload))); });
  if (!child) return nb::none();
  return nb::make_tuple(child->channel, to_bytes(child->payload));
}

}  // namespace

void bind_processes(nb::module_& module) {
  nb::class_<Child>(module, "Child")
      .def("take_channel", [](Child& child) { return child.take_channel().release(); })
      .def_prop_ro("exit_fd", [](const Child& child) { return child.exit_fd().get(); })
      .def("wait", &Child::wait, WithoutGil())
      .def("kill", &Child::kill);

  nb::class_<Launcher>(module, "Launcher")
      .def("__init__",
           [](Launcher* self, const std::vector<nb::bytes>& command,
              const std::vector<nb::bytes>& environment) {
             new (self) Launcher(to_strings(command), to_strings(environment));
           })
      .def("launch",
           [](Launcher& launcher, const nb::bytes& payload) {
             const std::string bytes = to_string(payload);
             const GilReleased released;
             return launcher.launch(bytes);
           })
      .def("stop", &Launcher::stop, WithoutGil());

  module.def("keep_heap_pages", keep_heap_pages);
  module.def("serve_forks", serve);
}

}  // namespace headrace::bindings
