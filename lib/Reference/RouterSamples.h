// Made-up inputs for a router that has no gate and no sort.
#pragma once

#include <cstdint>

#include "Tensor/Tensor.h"

namespace moegen {

Tensors sample_routing_inputs(const RouterSpec &spec, std::int64_t rows, bool hard, std::uint64_t seed);

} // namespace moegen
