// Made-up inputs for a router.
#pragma once

#include <cstdint>

#include "Tensor/Tensor.h"

namespace moegen {

enum class Sample : std::uint8_t {
  Ordinary, // logits from N(0, 1.5^2), biases from N(0, 0.1^2), and no padding
  Hard,     // every other row holds ties, NaN, infinities or extremes, and some rows are padding
};

Tensors sample_inputs(const RouterSpec &spec, std::int64_t rows, Sample kind, std::uint64_t seed);

} // namespace moegen
