// Reading a split, and filling stores.

#include "engine/stream.h"

#include <nanobind/stl/optional.h>
#include <nanobind/stl/pair.h>
#include <nanobind/stl/shared_ptr.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/vector.h>

#include "bindings.h"

namespace headrace::bindings {
namespace {

void while_waiting() {
  run_signal_handlers();
  throw_if_interrupted();  // which is when a resumable write commits
}

void bind_stats(nb::module_& module) {
  nb::class_<StageStats>(module, "StageStats")
      .def_ro("name", &StageStats::name)
      .def_ro("tasks", &StageStats::tasks)
      .def_ro("retries", &StageStats::retries)
      .def_ro("blocks", &StageStats::blocks)
      .def_ro("rows", &StageStats::rows)
      .def_ro("bytes", &StageStats::bytes)
      .def_ro("busy_seconds", &StageStats::busy_seconds)
      .def_ro("limited_by_order", &StageStats::limited_by_order);
  nb::class_<PassStats>(module, "PassStats")
      .def_ro("stages", &PassStats::stages)
      .def_ro("seconds", &PassStats::seconds)
      .def_ro("dropped_rows", &PassStats::dropped_rows)
      .def_ro("skips", &PassStats::skips)
      .def_prop_ro("skipped",
                   [](const PassStats& stats) {
                     nb::list notes;
                     for (const std::string& note : stats.skipped) notes.append(to_text(note));
                     return notes;
                   })
      .def_ro("handed_bytes", &PassStats::handed_bytes)
      .def_ro("crossed_bytes", &PassStats::crossed_bytes)
      .def_ro("nodes", &PassStats::nodes)
      .def_ro("spilled_bytes", &PassStats::spilled_bytes);
}

void bind_store_writer(nb::module_& module) {
  nb::class_<StoreWriter>(module, "StoreWriter")
      .def(
          "__init__",
          [](StoreWriter* self, Session& session) {
            new (self) StoreWriter(session.shared_from_this());
          },
          WithoutGil())
      .def(
          "put",
          [](StoreWriter& writer, const Block& block, int64_t block_bytes) {
            writer.put(block.table, block_bytes);
          },
          WithoutGil())
      .def(
          "cache", [](StoreWriter& writer, const Block& block) { writer.cache(block.table); },
          WithoutGil())
      .def_prop_ro("handle", &StoreWriter::handle)
      .def_prop_ro("blocks", &StoreWriter::blocks)
      .def_prop_ro("digest", &StoreWriter::digest)
      .def("describe", [](const StoreWriter& writer) {
        const StoredInput input = writer.input();
        return nb::make_tuple(input.rows, input.bytes,
                              input.schema ? nb::object(to_bytes(*input.schema)) : nb::none());
      });
}

}  // namespace

void warn(const std::string& text) {
  const GilHeld held;
  nb::module_::import_("logging")
      .attr("getLogger")("headrace")
      .attr("warning")("%s", to_text(text));
}

void bind_stream(nb::module_& module) {
  bind_stats(module);
  bind_store_writer(module);
  nb::class_<Stream>(module, "Stream")
      .def(
          "__init__",
          [](Stream* self, Session& session, uint64_t split, int32_t rank, int64_t batch_rows,
             int64_t prefetch, bool drop_last, bool join_strings, int64_t shuffle_rows,
             std::optional<uint64_t> seed, uint64_t store) {
            new (self) Stream(session.shared_from_this(), split, rank,
                              {.batch_rows = batch_rows,
                               .prefetch = prefetch,
                               .drop_last = drop_last,
                               .strings = join_strings ? Strings::kJoin : Strings::kLeaveInPieces,
                               .shuffle_rows = shuffle_rows,
                               .shuffle_seed = seed,
                               .store = store,
                               .on_wait = while_waiting,
                               .on_notice = warn});
          },
          nb::arg("session"), nb::arg("split"), nb::arg("rank"), nb::arg("batch_rows"),
          nb::arg("prefetch"), nb::arg("drop_last"), nb::arg("join_strings"),
          nb::arg("shuffle_rows"), nb::arg("seed").none(), nb::arg("store") = 0, WithoutGil())
      .def(
          "next",
          [](Stream& stream) {
            Table table = stream.next();
            return table ? std::optional(Block{std::move(table)}) : std::nullopt;
          },
          WithoutGil())
      .def(
          "next_receipt",
          [](Stream& stream) {
            const auto receipt = stream.next_receipt();
            return receipt ? std::optional(std::pair(Block{receipt->first}, receipt->second))
                           : std::nullopt;
          },
          WithoutGil())
      .def("drain_into", &Stream::drain_into, WithoutGil())
      .def("close", &Stream::close, WithoutGil())
      .def("schema", [](const Stream& stream) { return empty_batch(stream.schema()); })
      .def_prop_ro("ledger", &Stream::ledger)
      .def_prop_ro("stats", &Stream::stats, nb::rv_policy::copy)
      .def_prop_ro("waited_seconds", &Stream::waited_seconds);
}

}  // namespace headrace::bindings
