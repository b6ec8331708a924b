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
  nb::class_<Stats>(module, "Stats")
      .def_ro("seconds", &Stats::seconds)
      .def_ro("rows", &Stats::rows)
      .def_ro("expected_rows", &Stats::expected_rows)
      .def_prop_ro(
          "stages",
          [](const Stats& stats) {
            nb::list stages;
            for (const StageStats& stage : stats.stages) {
              stages.append(nb::make_tuple(to_text(stage.name), stage.rows, stage.expected_rows));
            }
            return stages;
          })
      .def("text", [](const Stats& stats) { return to_text(stats.to_string()); })
      .def("json", &Stats::to_json)
      .def("__getstate__", [](const Stats& stats) { return to_bytes(wire::encode(stats)); })
      .def("__setstate__", [](Stats& stats, const nb::bytes& state) {
        new (&stats) Stats(wire::decode<Stats>(to_string(state)));
      });
}

/// The callable must outlive the stream.
decltype(StreamOptions::on_progress) progress_listener(nb::handle callable) {
  if (callable.is_none()) return nullptr;
  return [callable](const Stats& stats) {
    const GilHeld held;
    return std::chrono::duration<double>(nb::cast<double>(callable(Stats(stats))));
  };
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
             std::optional<uint64_t> seed, uint64_t store, nb::handle on_progress, double quiet) {
            auto listener = progress_listener(on_progress);
            const GilReleased released;
            new (self) Stream(session.shared_from_this(), split, rank,
                              {.batch_rows = batch_rows,
                               .prefetch = prefetch,
                               .drop_last = drop_last,
                               .strings = join_strings ? Strings::kJoin : Strings::kLeaveInPieces,
                               .shuffle_rows = shuffle_rows,
                               .shuffle_seed = seed,
                               .store = store,
                               .on_wait = while_waiting,
                               .on_notice = warn,
                               .on_progress = std::move(listener),
                               .quiet = std::chrono::duration<double>(quiet)});
          },
          nb::arg("session"), nb::arg("split"), nb::arg("rank"), nb::arg("batch_rows"),
          nb::arg("prefetch"), nb::arg("drop_last"), nb::arg("join_strings"),
          nb::arg("shuffle_rows"), nb::arg("seed").none(), nb::arg("store") = 0,
          nb::arg("on_progress") = nb::none(), nb::arg("quiet") = 0.0, nb::keep_alive<1, 12>())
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
      .def("mark_as_write", [](Stream& stream) { stream.set_role(ConsumerRole::kWrite); })
      .def("drain_into", &Stream::drain_into, WithoutGil())
      .def("close", &Stream::close, WithoutGil())
      .def("schema", [](const Stream& stream) { return empty_batch(stream.schema()); })
      .def_prop_ro("ledger", &Stream::ledger)
      .def_prop_ro("stats", &Stream::stats, nb::rv_policy::copy);
}

}  // namespace headrace::bindings
