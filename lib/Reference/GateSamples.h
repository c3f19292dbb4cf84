// Made-up inputs for a gate.
#pragma once

#include <cstdint>

#include "Tensor/Tensor.h"
#include "moegen/gate.h"

namespace moegen {

Tensors sample_gate_inputs(const GateSpec &spec, std::int64_t rows, bool hard, std::uint64_t seed);

} // namespace moegen
