// Trains XGBoost from a stream of Parquet through its C API, and then predicts with a pool.

#include <headrace/headrace.h>
#include <xgboost/c_api.h>

#include <cmath>
#include <cstdint>
#include <exception>
#include <iostream>
#include <memory>
#include <optional>
#include <random>
#include <string>

#include "support.h"

namespace {

using headrace::data::Batch;
using headrace::data::Dataset;
using Handle = std::unique_ptr<void, int (*)(void*)>;

constexpr int64_t kRows = 50'000;
constexpr int64_t kFeatures = 8;

void check(int status) {
  if (status != 0) throw std::runtime_error(XGBGetLastError());
}

/// XGBoost takes a matrix as the JSON of NumPy's array interface.
std::string matrix_of(const Batch& batch) {
  const auto address = reinterpret_cast<uintptr_t>(batch.values<float>("features").data());
  return R"({"version": 3, "typestr": "<f4", "data": [)" + std::to_string(address) +
         R"(, true], "shape": [)" + std::to_string(batch.num_rows()) + ", " +
         std::to_string(kFeatures) + "]}";
}

Batch make_samples(const Batch& ids) {
  std::mt19937_64 random(ids.values<int64_t>("id").front());
  std::normal_distribution<float> normal;
  Batch samples(ids.num_rows());
  const std::span<float> features = samples.add_column<float>("features", {kFeatures});
  for (float& value : features) value = normal(random);
  for (int64_t row = 0; float& label : samples.add_column<float>("label")) {
    const std::span<const float> x = features.subspan(kFeatures * row++);
    label = x[0] + (x[1] * x[1]) > 1 ? 1 : 0;
  }
  return samples;
}

/// XGBoost reads its data several times, and needs the same batches each time. Each is an epoch.
struct Feeder {
  static void reset(void* self) { static_cast<Feeder*>(self)->epoch.reset(); }

  static int next(void* self) {
    auto& feeder = *static_cast<Feeder*>(self);
    try {
      if (!feeder.epoch) feeder.epoch = feeder.rows.iter_batches({.batch_size = 8192});
      feeder.batch = feeder.epoch->next();
      if (!feeder.batch) return 0;
      const std::span<const float> labels = feeder.batch->values<float>("label");
      check(XGProxyDMatrixSetDataDense(feeder.proxy, matrix_of(*feeder.batch).c_str()));
      check(XGDMatrixSetFloatInfo(feeder.proxy, "label", labels.data(), labels.size()));
      return 1;
    } catch (...) {
      feeder.failure = std::current_exception();  // it must not pass through C
      return 0;
    }
  }

  Dataset rows;
  DMatrixHandle proxy = nullptr;
  std::optional<headrace::data::Batches> epoch{};
  std::optional<Batch> batch{};
  std::exception_ptr failure{};
};

Handle new_booster(DMatrixHandle* matrices, int count) {
  BoosterHandle made = nullptr;
  check(XGBoosterCreate(matrices, count, &made));
  return {made, XGBoosterFree};
}

void train(const Dataset& rows, const std::string& model) {
  Feeder feeder{rows};
  check(XGProxyDMatrixCreate(&feeder.proxy));
  const Handle proxy(feeder.proxy, XGDMatrixFree);
  DMatrixHandle made = nullptr;
  const int status = XGQuantileDMatrixCreateFromCallback(
      &feeder, feeder.proxy, nullptr, Feeder::reset, Feeder::next,
      R"({"missing": NaN, "max_bin": 256})", &made);
  const Handle matrix(made, XGDMatrixFree);
  if (feeder.failure) std::rethrow_exception(feeder.failure);
  check(status);

  const Handle booster = new_booster(&made, 1);
  check(XGBoosterSetParam(booster.get(), "objective", "binary:logistic"));
  check(XGBoosterSetParam(booster.get(), "tree_method", "hist"));
  for (int round = 0; round < 20; ++round)
    check(XGBoosterUpdateOneIter(booster.get(), round, made));
  check(XGBoosterSaveModel(booster.get(), model.c_str()));
}

/// Each worker of the pool loads the model once.
class Predictor {
 public:
  explicit Predictor(const std::string& model) : booster_(new_booster(nullptr, 0)) {
    check(XGBoosterLoadModel(booster_.get(), model.c_str()));
    check(XGBoosterSetParam(booster_.get(), "nthread", "1"));
  }

  void operator()(Batch& batch) {
    constexpr const char* kSettings = R"({"type": 0, "training": false, "iteration_begin": 0,
        "iteration_end": 0, "strict_shape": false, "missing": NaN, "cache_id": 0})";
    const bst_ulong* shape = nullptr;
    bst_ulong dimensions = 0;
    const float* chances = nullptr;
    check(XGBoosterPredictFromDense(booster_.get(), matrix_of(batch).c_str(), kSettings, nullptr,
                                    &shape, &dimensions, &chances));
    batch.set_column("chance", std::span(chances, *shape));
  }

 private:
  Handle booster_;
};

void example(const std::filesystem::path& folder) {
  const std::string model = folder / "model.ubj";
  headrace::data::range(kRows).map_batches(make_samples).write_parquet(folder / "samples");
  const Dataset samples = headrace::data::read_parquet(folder / "samples");

  train(samples.limit(kRows / 2).materialize(), model);

  samples
      .map_batches(headrace::data::construct<Predictor>(model),
                   {.batch_size = 4096, .concurrency = 2, .name = "Predictor"})
      .drop_columns({"features"})
      .write_parquet(folder / "predictions");

  const Dataset predictions = headrace::data::read_parquet(folder / "predictions");
  const int64_t wrong =
      predictions
          .filter([](const headrace::data::Row& row) {
            return std::round(row.get<float>("chance")) != row.get<float>("label");
          })
          .count();
  std::cout << wrong << " of " << predictions.count() << " predictions are wrong\n";
  require(predictions.count() == kRows, "every row has a prediction");
  require(wrong < kRows / 20, "the model has learnt the rule");
}

}  // namespace

int main() { return run(example); }
