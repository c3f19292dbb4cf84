// The activations in float64.
#pragma once

#include <cstdint>

#include "Reference/Verdict.h"
#include "Tensor/Tensor.h"
#include "moegen/activation.h"

namespace moegen {

// Rows past `valid_rows` keep the junk of blank outputs.
Tensor activate_in_float64(const ActivationSpec &spec, const Tensors &inputs);

Verdict check_activation(const ActivationSpec &spec, const Tensors &inputs, const Tensors &outputs,
                         std::int64_t most_rows);

} // namespace moegen
