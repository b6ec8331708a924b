// Origins that are made of other plans, and aggregates.

#include <arrow/table.h>
#include <nanobind/stl/optional.h>
#include <nanobind/stl/pair.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/variant.h>
#include <nanobind/stl/vector.h>

#include "bindings.h"
#include "block/batch_builder.h"
#include "block/gather.h"
#include "block/schema.h"
#include "derive/row_order.h"
#include "ops/fold.h"
#include "ops/groups.h"
#include "plan/plan.h"

namespace headrace::bindings {
namespace {

using Names = std::vector<std::string>;

void bind_aggregates(nb::module_& module) {
  using enum Statistic;
  nb::enum_<Statistic>(module, "Statistic")
      .value("COUNT", kCount)
      .value("MISSING_PERCENTAGE", kMissingPercentage)
      .value("SUM", kSum)
      .value("MIN", kMin)
      .value("MAX", kMax)
      .value("ABS_MAX", kAbsMax)
      .value("MEAN", kMean)
      .value("STD", kStd)
      .value("QUANTILE", kQuantile)
      .value("LIST", kList)
      .value("UNIQUE", kUnique)
      .value("COUNT_DISTINCT", kCountDistinct);
  nb::class_<Aggregate>(module, "Aggregate")
      .def(nb::init<Statistic, std::optional<std::string>, std::string, bool, double>());
  nb::class_<Fold>(module, "Fold")
      .def(nb::init<Names, std::vector<Aggregate>>())
      .def("step", [](const Fold& fold, std::string name) { return Step{std::move(name), fold}; })
      .def(
          "partials",
          [](const Fold& fold, const Block& rows, const std::string& stage) {
            return Block{fold_rows(rows.table, fold, stage)};
          },
          WithoutGil())
      .def(
          "results",
          [](const Fold& fold, const Block& partials, const std::string& stage) {
            return Block{finish_partials(merge_partials(partials.table, fold, stage), fold, stage)};
          },
          WithoutGil());
}

void bind_derivations(nb::module_& module) {
  nb::class_<Seed>(module, "Seed")
      .def(nb::init<std::optional<uint64_t>, bool>(), nb::arg("value").none(), nb::arg("reseeds"));
  nb::class_<SortKey>(module, "SortKey").def(nb::init<std::string, bool>());
  nb::class_<Cut>(module, "Cut").def(nb::init<int64_t, int64_t, std::vector<double>, Names>());
  nb::class_<Union>(module, "Union").def(nb::init<>());
  nb::class_<Zip>(module, "Zip").def(nb::init<>());
  nb::class_<Repartition>(module, "Repartition").def(nb::init<Cut>());
  nb::class_<Sort>(module, "Sort").def(nb::init<std::vector<SortKey>, Cut>());
  nb::class_<ShuffleRows>(module, "ShuffleRows").def(nb::init<Seed, Cut>());
  nb::class_<ShuffleBlocks>(module, "ShuffleBlocks").def(nb::init<Seed>());
  nb::class_<ShuffleStream>(module, "ShuffleStream").def(nb::init<Seed, int64_t>());
  nb::class_<Sample>(module, "Sample")
      .def(nb::init<double, Seed, std::optional<std::string>, bool>());
  nb::class_<Stratify>(module, "Stratify")
      .def(nb::init<std::string, double, std::optional<int64_t>, bool>());
  nb::class_<Combine>(module, "Combine").def(nb::init<Fold>());
  module.def("with_block_shuffle", [](Origin origin, Seed seed) {
    std::get<StoredInput>(origin.input).block_shuffle = seed;
    return origin;
  });
  module.def("derived_origin",
             [](std::string name, Derivation derivation, const std::vector<LogicalPlan>& plans,
                std::vector<uint64_t> splits) {
               DerivedInput input{std::move(derivation), std::move(splits)};
               for (const LogicalPlan& plan : plans)
                 input.plans.push_back(std::make_shared<LogicalPlan>(plan));
               return Origin{std::move(name), std::move(input)};
             });
}

/// Returns the rows in the order of their keys, and where each group starts.
std::pair<Block, std::vector<int64_t>> group_rows(const Block& block, const Names& keys,
                                                  bool is_sorted, const std::string& place) {
  Block sorted = block;
  if (!is_sorted) {
    const std::vector<KeyedRows> parts = keyed_rows(block.table, ascending(keys), place);
    sorted = {gather(block.table->schema(), sorted_rows(parts))};
  }
  return {sorted, Groups::of_sorted(*sorted.table, keys, place).firsts};
}

}  // namespace

void bind_derived(nb::module_& module) {
  bind_aggregates(module);
  bind_derivations(module);
  module.def("group_rows", group_rows, WithoutGil());
  nb::class_<BatchBuilder>(module, "BatchBuilder")
      .def("__init__",
           [](BatchBuilder* self, int64_t most_rows) {
             new (self) BatchBuilder(most_rows, Strings::kJoin);
           })
      .def("append", [](BatchBuilder& builder,
                        const Block& block) { builder.append(mark_guesses(block.table)); })
      .def_prop_ro("rows", &BatchBuilder::rows)
      .def("finish", [](BatchBuilder& builder) { return Block{builder.finish()}; });
}

}  // namespace headrace::bindings
