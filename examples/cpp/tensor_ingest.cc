// Tensors go through two functions to a loop that takes them as DLPack, as libtorch would.

#include <arrow/c/dlpack_abi.h>
#include <headrace/headrace.h>

#include <algorithm>
#include <iostream>
#include <memory>
#include <span>
#include <vector>

#include "support.h"

namespace {

using headrace::data::Batch;

constexpr int64_t kRows = 4000;

Batch to_floats(Batch batch) {
  const std::span<const int64_t> pixels = batch.values<int64_t>("data");
  std::ranges::transform(pixels, batch.add_column<float>("data", {80, 80, 4}).begin(),
                         [](int64_t pixel) { return static_cast<float>(pixel); });
  return batch;
}

void halve(Batch& batch) {
  for (float& value : batch.mutable_values<float>("data")) value /= 2;
}

void example(const std::filesystem::path& /*folder*/) {
  const auto images = headrace::data::range_tensor(kRows, {80, 80, 4})
                          .map_batches(to_floats, {.name = "to_floats"})
                          .map_batches(halve, {.name = "halve"});
  int64_t row = 0;
  for (Batch& batch : images.iter_batches({.batch_size = 64})) {
    const auto release = [](DLManagedTensor* tensor) { tensor->deleter(tensor); };
    const std::unique_ptr<DLManagedTensor, decltype(release)> managed(batch.to_dlpack("data"));
    const DLTensor& tensor = managed->dl_tensor;
    require(std::ranges::equal(std::span(tensor.shape, tensor.ndim),
                               std::vector<int64_t>{batch.num_rows(), 80, 80, 4}),
            "the tensor has the batch's shape");
    require(tensor.data == batch.values<float>("data").data(), "the export is no copy");
    require(*static_cast<const float*>(tensor.data) == static_cast<float>(row) / 2,
            "both functions have run");
    row += batch.num_rows();
  }
  std::cout << images.stats();
  require(row == kRows, "every row arrives");
}

}  // namespace

int main() { return run(example); }
