// Made-up inputs for any kernel.
#pragma once

#include <cstdint>

#include "Spec/AnySpec.h"
#include "Tensor/Tensor.h"

namespace moegen {

enum class Sample : std::uint8_t {
  Ordinary, // logits from N(0, 1.5^2), biases from N(0, 0.1^2), evenly spread ids, and no padding
  Hard,     // every other row holds ties, NaN, infinities, extremes or stale ids, and some rows are padding
};

// Refuses rows that are too many to make up.
void check_sample_size(const AnySpec &spec, std::int64_t rows);
Tensors sample_inputs(const AnySpec &spec, std::int64_t rows, Sample kind, std::uint64_t seed);

} // namespace moegen
