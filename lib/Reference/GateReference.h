// The gate in float64.
#pragma once

#include <cstdint>

#include "Reference/Verdict.h"
#include "Tensor/Tensor.h"
#include "moegen/gate.h"

namespace moegen {

Tensor gate_in_float64(const GateSpec &spec, const Tensors &inputs);

Verdict check_gate(const GateSpec &spec, const Tensors &inputs, const Tensors &outputs, std::int64_t most_rows);

} // namespace moegen
