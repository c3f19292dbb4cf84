// Made-up inputs for an activation.
#pragma once

#include <cstdint>

#include "Tensor/Tensor.h"
#include "moegen/activation.h"

namespace moegen {

Tensors sample_activation_inputs(const ActivationSpec &spec, std::int64_t rows, bool hard, std::uint64_t seed);

} // namespace moegen
