// Stands in for libFuzzer, so that every test run builds the targets and tries them briefly.

#include <random>
#include <vector>

#include "target.h"

int main() {
  std::mt19937 random(1);  // NOLINT(*-random-generator-seed, cert-*): it must repeat
  for (int run = 0; run < 5000; ++run) {
    // Mostly zeros in some, since a length in a message must be small to be accepted.
    const unsigned sparseness = 1 + (random() % 8);
    std::vector<uint8_t> input(random() % 96);
    for (uint8_t& byte : input) byte = random() % sparseness == 0 ? random() % 256 : 0;
    LLVMFuzzerTestOneInput(input.data(), input.size());
  }
}
