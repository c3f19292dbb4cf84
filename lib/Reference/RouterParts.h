// How a router's gate, routing and sort hand their results on.
#pragma once

#include <cstdint>
#include <optional>

#include "Spec/AnySpec.h"
#include "Tensor/Tensor.h"

namespace moegen {

// Nothing, if there is no gate or if it leaves this many rows to the caller's GEMM.
std::optional<GateSpec> running_gate(const RouterSpec &spec, std::int64_t rows);

// The routing's inputs, with `gate_logits` as its logits.
Tensors inputs_after_gate(const Tensors &inputs, const Tensors &outputs);

// The sort's inputs, with the ids and weights as they were stored.
Tensors inputs_of_sort(const Tensors &inputs, const Tensors &outputs);

} // namespace moegen
