// Positions in an epoch, which Python turns into states and back.

#include <nanobind/stl/optional.h>
#include <nanobind/stl/pair.h>
#include <nanobind/stl/shared_ptr.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/vector.h>

#include "bindings.h"
#include "os/wire.h"
#include "position/details.h"
#include "position/ledger.h"

namespace headrace::bindings {
namespace {

void bind_dealing(nb::module_& module) {
  nb::enum_<Remainder>(module, "Remainder")
      .value("drop", Remainder::kDrop)
      .value("keep", Remainder::kKeep)
      .value("pad", Remainder::kPad);
  nb::class_<Dealing>(module, "Dealing")
      .def(nb::init<int32_t, bool, Remainder, int64_t>())
      .def("share_of", &Dealing::share_of);
}

}  // namespace

void bind_positions(nb::module_& module) {
  bind_dealing(module);
  nb::class_<Outset>(module, "Outset")
      .def("__init__",
           [](Outset* self, int64_t epoch, uint64_t luck) { new (self) Outset{{epoch, luck}}; })
      .def_prop_ro("epoch", [](const Outset& outset) { return outset.epoch.number; })
      .def_prop_ro("luck", [](const Outset& outset) { return outset.epoch.luck; });
  nb::class_<Position>(module, "Position")
      .def_static("at_start", &Position::at_start)
      .def_static("of",
                  [](const Outset& outset, const Dealing& dealing, int32_t rank, bool finished,
                     int64_t received, const std::vector<int64_t>& details) {
                    return with_details({outset, dealing, rank, finished, received}, details);
                  })
      .def("going_on", &Position::going_on)
      .def("__getstate__",
           [](const Position& position) { return to_bytes(wire::encode(position)); })
      .def("__setstate__",
           [](Position& position, const nb::bytes& state) {
             new (&position) Position(wire::decode<Position>(to_string(state)));
           })
      .def_ro("outset", &Position::outset)
      .def_rw("finished", &Position::finished)
      .def_ro("received", &Position::received)
      .def_prop_ro("details", details_of);
  nb::class_<Ledger>(module, "Ledger")
      .def_prop_ro("given", &Ledger::given)
      .def("position", &Ledger::position, WithoutGil());
  module.def(
      "merge_positions", [](const std::vector<Position>& positions) { return merge(positions); },
      WithoutGil());
}

}  // namespace headrace::bindings
