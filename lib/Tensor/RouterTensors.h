// A router's arguments as named tensors.
#pragma once

#include "Spec/Arguments.h"
#include "Tensor/Tensor.h"

namespace moegen {

// Whether the argument comes as a tensor. The other scalars follow from the spec and the logits.
bool is_given_as_tensor(const Argument &argument);

// Refuses, by name, an input that is needed and missing, or has another dtype or shape than the kernel reads.
void check_inputs(const RouterSpec &spec, const Tensors &inputs);

std::int64_t rows_of(const Tensors &inputs);
// The launch arguments that the tensors' shapes imply.
RouteArgs sizes_of(const Tensors &inputs);

// The outputs for these inputs, before the router has run.
Tensors blank_outputs(const RouterSpec &spec, const Tensors &inputs);

} // namespace moegen
