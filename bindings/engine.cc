// The engine, connections to it, and what they hold there.

#include "engine/engine.h"

#include <nanobind/stl/optional.h>
#include <nanobind/stl/pair.h>
#include <nanobind/stl/shared_ptr.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/unique_ptr.h>
#include <nanobind/stl/vector.h>

#include "bindings.h"
#include "engine/gpus.h"
#include "engine/session.h"
#include "os/launcher.h"
#include "plan/metadata.h"
#include "plan/planner.h"

namespace headrace::bindings {
namespace {

std::shared_ptr<Handle> held(Session& session, const protocol::Request& request) {
  return std::make_shared<Handle>(session.shared_from_this(),
                                  session.call<protocol::Held>(request));
}

std::shared_ptr<Handle> split(Session& session, const LogicalPlan& plan, const Dealing& dealing,
                              const Outset& outset, const nb::bytes& launch,
                              const nb::bytes& environment) {
  const std::string launch_bytes = to_string(launch);
  const std::string environment_bytes = to_string(environment);
  const GilReleased released;
  const HeedsSignals interruptible;
  PhysicalPlan physical = make_physical(plan, session.welcome().cores, session.welcome().budget);
  physical.launch = launch_bytes;
  physical.environment = environment_bytes;
  return held(session, protocol::CreateSplit{std::move(physical), dealing, outset});
}

std::shared_ptr<Handle> spread(Session& session, const LogicalPlan& plan, const Dealing& dealing,
                               const Outset& outset, const nb::bytes& launch,
                               const nb::bytes& environment, const protocol::Capacity& capacity,
                               std::vector<std::string> homes, std::optional<Bundle> bundle) {
  const std::string launch_bytes = to_string(launch);
  const std::string environment_bytes = to_string(environment);
  const GilReleased released;
  const HeedsSignals interruptible;
  auto [physical, spread] = make_spread(plan, capacity.node_cores, capacity.node_budget, bundle);
  physical.launch = launch_bytes;
  physical.environment = environment_bytes;
  spread.homes = std::move(homes);
  return held(session,
              protocol::CreateSplit{std::move(physical), dealing, outset, std::move(spread)});
}

nb::tuple describe_store(Session& session, uint64_t store) {
  protocol::Filled filled;
  {
    const GilReleased released;
    const HeedsSignals interruptible;
    filled = session.call<protocol::Filled>(protocol::QueryStore{store});
  }
  const StoredInput& input = filled.input;
  return nb::make_tuple(input.blocks, input.rows, input.bytes,
                        input.schema ? nb::object(to_bytes(*input.schema)) : nb::none(),
                        filled.digest);
}

}  // namespace

void bind_engine(nb::module_& module) {
  nb::class_<Gpus::Share>(module, "GpuShare")
      .def_prop_ro("devices", &Gpus::Share::devices)
      .def_prop_ro("warning", &Gpus::Share::warning);
  nb::class_<Gpus>(module, "Gpus")
      .def("take", &Gpus::take)
      .def("fits", &Gpus::fits)
      .def_prop_ro("in_use", &Gpus::in_use);

  nb::class_<Engine>(module, "Engine")
      .def(
          "__init__",
          [](Engine* self, Launcher& launcher, std::optional<int> cores,
             std::optional<int64_t> budget, const std::string& spill_folder,
             const std::vector<std::string>& gpus, int timeline) {
            new (self) Engine({cores, budget, spill_folder, gpus, {}, timeline}, &launcher);
          },
          nb::arg("launcher"), nb::arg("cores").none(), nb::arg("budget").none(),
          nb::arg("spill_folder"), nb::arg("gpus"), nb::arg("timeline"), nb::keep_alive<1, 2>())
      .def_prop_ro("address", &Engine::address)
      .def_prop_ro("gpus", &Engine::gpus)
      .def("stop", &Engine::stop, WithoutGil());

  nb::class_<MemoryStats>(module, "Memory")
      .def_ro("budget", &MemoryStats::budget)
      .def_ro("in_use", &MemoryStats::in_use)
      .def_ro("peak", &MemoryStats::peak)
      .def_ro("cached", &MemoryStats::cached)
      .def_ro("arena_in_use", &MemoryStats::arena_in_use)
      .def_ro("arena_resident", &MemoryStats::arena_resident)
      .def_ro("spilled", &MemoryStats::spilled);

  module.def("make_inherited_private", Arena::make_inherited_private);

  nb::class_<Handle>(module, "Handle").def_prop_ro("id", &Handle::id);

  // Made by C++, so that pins, which may be dropped without the GIL, do not own a Python object.
  nb::class_<Session>(module, "Session")
      .def(nb::new_([](const std::string& address) {
        const GilReleased released;
        return Session::connect(address);
      }))
      .def_prop_ro("cores", [](const Session& session) { return session.welcome().cores; })
      .def_prop_ro("budget", [](const Session& session) { return session.welcome().budget; })
      .def_prop_ro("gpus", [](const Session& session) { return session.welcome().gpus; })
      .def_prop_ro("secret", [](const Session& session) { return session.welcome().secret; })
      .def(
          "memory",
          [](Session& session) { return session.call<MemoryStats>(protocol::QueryMemory{}); },
          WithoutGil())
      .def("keep_pins_for_child", &Session::keep_pins_for_child)
      .def("split", split)
      .def("spread", spread, nb::arg("plan"), nb::arg("dealing"), nb::arg("outset"),
           nb::arg("launch"), nb::arg("environment"), nb::arg("capacity"), nb::arg("homes"),
           nb::arg("bundle").none())
      .def(
          "capacity",
          [](Session& session) {
            return session.call<protocol::Capacity>(protocol::QueryCluster{});
          },
          Waits())
      .def(
          "share",
          [](Session& session, uint64_t store) {
            return held(session, protocol::ShareStore{store});
          },
          Waits())
      .def("describe_store", describe_store)
      .def(
          "hold_stats",
          [](Session& session, uint64_t split) {
            return held(session, protocol::HoldStats{split});
          },
          Waits())
      .def(
          "stats",
          [](Session& session, uint64_t id) {
            return session.call<Stats>(protocol::QueryStats{id});
          },
          Waits())
      .def_prop_ro("address", [](const Session& session) { return session.welcome().address; })
      .def(
          "stages",
          [](const Session& session, const LogicalPlan& plan) {
            const PhysicalPlan physical =
                make_physical(plan, session.welcome().cores, session.welcome().budget);
            std::vector<std::pair<std::string, bool>> stages;
            stages.reserve(physical.segments.size());
            for (const SegmentPlan& segment : physical.segments)
              stages.emplace_back(segment.name, segment.in_process);
            return stages;
          },
          Waits())
      .def(
          "copy",
          [](Session& session, uint64_t id, const Outset& outset, std::optional<int64_t> rows) {
            return held(session, protocol::CopySplit{id, outset.epoch, rows});
          },
          nb::arg("split"), nb::arg("outset"), nb::arg("rows").none(), Waits())
      .def(
          "restore",
          [](Session& session, uint64_t id, const Position& position) {
            return held(session, protocol::Restore{id, position});
          },
          Waits())
      .def(
          "next_start",
          [](Session& session, uint64_t id, int32_t rank) {
            return session.call<Position>(protocol::QueryStart{id, rank});
          },
          Waits())
      .def(
          "known_rows",
          [](Session& session, uint64_t id) {
            return known_rows_of(session.call<PhysicalPlan>(protocol::QueryPlan{id}));
          },
          Waits())
      .def(
          "slice",
          [](Session& session, uint64_t store, int64_t first, int64_t rows) {
            const auto made =
                session.call<protocol::Sliced>(protocol::SliceStore{store, first, rows});
            return std::pair(std::make_shared<Handle>(session.shared_from_this(), made.held),
                             made.blocks);
          },
          Waits())
      .def(
          "hold", [](Session& session, uint64_t id) { return held(session, protocol::Hold{id}); },
          Waits())
      .def(
          "hold_for_ever",
          [](Session& session, uint64_t id) {
            session.call<protocol::Held>(protocol::Hold{id, /*for_ever=*/true});
          },
          Waits());
}

}  // namespace headrace::bindings
