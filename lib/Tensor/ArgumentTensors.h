// A launch's arguments as named tensors.
#pragma once

#include "Spec/Arguments.h"
#include "Tensor/Tensor.h"

namespace moegen {

// Refuses, by name, an input that is needed and missing, or has another dtype or shape than the kernel reads.
// Also refuses inputs whose outputs would be too large.
void check_inputs(const AnySpec &spec, const Tensors &inputs);

std::int64_t rows_of(const Tensors &inputs);
// Those that a launch on these inputs takes.
std::vector<Argument> arguments_for(const AnySpec &spec, const Tensors &inputs);
// All but the pointers. The inputs must have passed check_inputs().
BoundArgs scalars_of(const AnySpec &spec, const Tensors &inputs);
// The outputs for these inputs, before the kernels have run.
Tensors blank_outputs(const AnySpec &spec, const Tensors &inputs);

} // namespace moegen
