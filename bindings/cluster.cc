// A cluster's coordinator and nodes, whose mail Python carries.

#include <nanobind/ndarray.h>
#include <nanobind/stl/map.h>
#include <nanobind/stl/optional.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/vector.h>

#include "bindings.h"
#include "cluster/head.h"
#include "engine/runner.h"
#include "node/node.h"
#include "os/launcher.h"

namespace headrace::bindings {
namespace {

using cluster::Head;
using cluster::Node;
using cluster::NodeId;
using Parcel = nb::ndarray<nb::numpy, const uint8_t, nb::ndim<1>, nb::c_contig>;

/// Calls what may wait, without the GIL.
template <class Call>
auto released(const Call& call) {
  const GilReleased released;
  return call();
}

void bind_head(nb::module_& module) {
  nb::class_<Head>(module, "Head")
      .def(nb::init<>())
      .def("add_node",
           [](Head& head, NodeId node, std::string name, std::string address, int32_t cores,
              int32_t gpus, int64_t budget, const std::map<std::string, double>& resources) {
             cluster::NodeInfo info{std::move(name), std::move(address), cores, gpus, budget};
             for (const auto& [kind, amount] : resources) info.resources.push_back({kind, amount});
             head.add_node(node, std::move(info));
           })
      .def("lose_node", &Head::lose_node)
      .def("give", [](Head& head, NodeId node,
                      const nb::bytes& batch) { head.give(node, to_string(batch)); })
      .def("take", [](Head& head) -> nb::object {
        const auto mail = released([&] { return head.take(); });
        if (!mail) return nb::none();
        nb::list batches;
        for (const auto& [node, batch] : *mail)
          batches.append(nb::make_tuple(node, to_bytes(batch)));
        return batches;
      });
}

void bind_node(nb::module_& module) {
  nb::class_<Node>(module, "Node")
      .def(
          "__init__",
          [](Node* self, Launcher& launcher, NodeId number, int cores,
             std::optional<int64_t> budget, const std::string& spill_folder,
             const std::vector<std::string>& gpus, const std::string& alias,
             const std::string& secret, int timeline) {
            new (self) Node(number, {cores, budget, spill_folder, gpus, {alias, secret}, timeline},
                            &launcher);
          },
          nb::arg("launcher"), nb::arg("number"), nb::arg("cores"), nb::arg("budget").none(),
          nb::arg("spill_folder"), nb::arg("gpus"), nb::arg("alias"), nb::arg("secret"),
          nb::arg("timeline"), nb::keep_alive<1, 2>())
      .def_prop_ro("address", &Node::address)
      .def("give", [](Node& node, const nb::bytes& batch) { node.give(to_string(batch)); })
      .def("take_mail",
           [](Node& node) -> nb::object {
             const auto batch = released([&] { return node.take_mail(); });
             return batch ? nb::object(to_bytes(*batch)) : nb::none();
           })
      .def("take_errands",
           [](Node& node) -> nb::object {
             const auto errands = released([&] { return node.take_errands(); });
             if (!errands) return nb::none();
             nb::list all;
             for (const cluster::Errand& errand : *errands) {
               all.append(nb::make_tuple(errand.ticket, errand.node, to_bytes(errand.request)));
             }
             return all;
           })
      .def("lend",
           [](Node& node, const nb::bytes& request) {
             using Owner = std::shared_ptr<arrow::Buffer>;
             const Owner parcel =
                 released([&node, bytes = to_string(request)] { return node.lend(bytes); });
             const nb::capsule owner(new Owner(parcel),
                                     [](void* held) noexcept { delete static_cast<Owner*>(held); });
             return Parcel(parcel->data(), {static_cast<size_t>(parcel->size())}, owner);
           })
      .def(
          "end_errand",
          [](Node& node, uint64_t ticket, const Parcel& parcel) {
            node.end_errand(ticket, {parcel.data(), parcel.size()});
          },
          WithoutGil())
      .def("fail_errand", &Node::fail_errand, nb::arg("ticket"), nb::arg("problem").none(),
           WithoutGil())
      .def("stop", &Node::stop, WithoutGil());
}

}  // namespace

void bind_cluster(nb::module_& module) {
  module.attr("PROTOCOL_VERSION") = protocol::kVersion;
  bind_head(module);
  bind_node(module);
  nb::class_<Bundle>(module, "Bundle")
      .def(nb::init<int64_t, int64_t, int64_t, std::optional<double>>(), nb::arg("min_rows"),
           nb::arg("min_bytes"), nb::arg("max_rows"), nb::arg("max_seconds") = nb::none());
  nb::class_<protocol::Capacity>(module, "Capacity")
      .def_ro("cores", &protocol::Capacity::cores)
      .def_ro("gpus", &protocol::Capacity::gpus);
  module.def("bundle_number", bundle_number);
}

}  // namespace headrace::bindings
