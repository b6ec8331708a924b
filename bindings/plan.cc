// Building plans, and asking what is known of their results.

#include <nanobind/stl/map.h>
#include <nanobind/stl/optional.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/vector.h>

#include "bindings.h"
#include "plan/metadata.h"

namespace headrace::bindings {
namespace {

using Names = std::vector<std::string>;

std::vector<Resource> needs_of(const std::map<std::string, double>& resources) {
  std::vector<Resource> needs;
  needs.reserve(resources.size());
  for (const auto& [name, amount] : resources) needs.push_back({name, amount});
  return needs;
}

void bind_origin(nb::module_& module) {
  nb::class_<Origin>(module, "Origin")
      .def_static("range",
                  [](std::string name, int64_t rows, std::optional<std::vector<int64_t>> shape,
                     int64_t parts, int32_t workers) {
                    return Origin{std::move(name),
                                  SourceSpec{RangeInput{rows, std::move(shape)}, parts},
                                  {0, workers}};
                  })
      .def_static("parquet",
                  [](std::string name, FileSystemSpec file_system, Listing listing,
                     std::optional<Names> columns, const std::optional<nb::bytes>& schema,
                     const std::optional<nb::bytes>& raw_tensors, bool merges_schemas,
                     int64_t parts, int32_t workers) {
                    ParquetInput input{.listing = std::move(listing),
                                       .columns = std::move(columns),
                                       .merges_schemas = merges_schemas};
                    if (schema) input.schema = to_string(*schema);
                    if (raw_tensors) input.raw_tensors = to_string(*raw_tensors);
                    return Origin{std::move(name),
                                  SourceSpec{std::move(input), parts, std::move(file_system)},
                                  {0, workers}};
                  })
      .def_static("whole_files",
                  [](std::string name, FileSystemSpec file_system, Listing listing,
                     std::optional<std::string> codec, int64_t expansion, int64_t row_bytes,
                     int64_t parts, int32_t workers) {
                    WholeFilesInput input{std::move(listing), std::move(codec), expansion,
                                          row_bytes};
                    return Origin{std::move(name),
                                  SourceSpec{std::move(input), parts, std::move(file_system)},
                                  {0, workers}};
                  })
      .def_static("stored",
                  [](std::string name, uint64_t store, int64_t blocks, int64_t rows, int64_t bytes,
                     const std::optional<nb::bytes>& schema) {
                    return Origin{
                        std::move(name),
                        StoredInput{store, blocks, rows, bytes,
                                    schema ? std::optional(to_string(*schema)) : std::nullopt}};
                  })
      .def(
          "with_file_shuffle",
          [](Origin origin, std::optional<uint64_t> seed, bool reseeds) {
            std::get<SourceSpec>(origin.input).file_shuffle = {seed, reseeds};
            return origin;
          },
          nb::arg("seed").none(), nb::arg("reseeds"))
      .def("with_needs",
           [](Origin origin, const std::map<std::string, double>& resources) {
             origin.concurrency.needs = needs_of(resources);
             return origin;
           })
      .def("with_retries",
           [](Origin origin, int32_t retries, bool missing, bool denied, bool other) {
             origin.concurrency.retries = retries;
             std::vector<ErrorKind>& kinds = std::get<SourceSpec>(origin.input).retried_errors;
             if (missing) kinds.push_back(ErrorKind::kNotFound);
             if (denied) kinds.push_back(ErrorKind::kDenied);
             if (other) kinds.push_back(ErrorKind::kIo);
             return origin;
           });
}

void bind_step(nb::module_& module) {
  nb::class_<Step>(module, "Step")
      .def_static("select",
                  [](std::string name, Names names) {
                    return Step{std::move(name), SelectColumns{std::move(names)}};
                  })
      .def_static("drop",
                  [](std::string name, Names names) {
                    return Step{std::move(name), DropColumns{std::move(names)}};
                  })
      .def_static("rename",
                  [](std::string name, Names from, Names to) {
                    return Step{std::move(name), RenameColumns{std::move(from), std::move(to)}};
                  })
      .def_static("with_columns",
                  [](std::string name, Names names, const std::vector<nb::bytes>& values) {
                    return Step{std::move(name), WithColumns{std::move(names), to_strings(values)}};
                  })
      .def_static("filter",
                  [](std::string name, const nb::bytes& condition) {
                    return Step{std::move(name), Filter{to_string(condition)}};
                  })
      .def_static("limit",
                  [](std::string name, int64_t rows) { return Step{std::move(name), Limit{rows}}; })
      .def_static("udf", [](std::string name, const nb::bytes& payload, int64_t batch_rows,
                            bool keeps_rows, bool stateful, bool expands, int32_t at_start,
                            int32_t most, int32_t lanes, double gpus, int32_t retries,
                            bool keeps_places, const std::map<std::string, double>& resources) {
        return Step{std::move(name),
                    Udf{to_string(payload),
                        batch_rows,
                        keeps_rows,
                        stateful,
                        expands,
                        {at_start, most, lanes, gpus, retries, needs_of(resources)},
                        keeps_places}};
      });
}

}  // namespace

void bind_plan(nb::module_& module) {
  module.attr("DEFAULT_BLOCK_BYTES") = kDefaultBlockBytes;
  bind_origin(module);
  bind_step(module);
  nb::class_<LogicalPlan>(module, "Plan")
      .def("__init__",
           [](LogicalPlan* self, Origin origin, std::vector<Step> steps, int64_t block_bytes,
              bool ordered, int64_t most_skips) {
             new (self)
                 LogicalPlan{std::move(origin), std::move(steps), block_bytes, ordered, most_skips};
           })
      .def(
          "known_schema", [](const LogicalPlan& plan) { return empty_batch(known_schema(plan)); },
          Waits())
      .def("known_rows", known_rows, Waits())
      .def("known_bytes", known_bytes, Waits());
}

}  // namespace headrace::bindings
