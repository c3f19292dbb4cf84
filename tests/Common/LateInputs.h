// Inputs that the previous kernel is still to write when the router starts.
#pragma once

#include <string>
#include <vector>

#include "Tuning/DeviceCall.h"

namespace moegen::test {

// A router with every kind of input.
RouterSpec spec_with_every_input(Guard guard);

// Hard rows, of which some are padding, or all.
Tensors guarded_inputs(const RouterSpec &spec, bool all_padding);

// The names of the tensors that the kernel takes by pointer, outputs included.
std::vector<std::string> buffer_names(const RouterSpec &spec);

// Fills the call's inputs with values that route otherwise than any sample does, and mark no row as padding.
void spoil_inputs(const RouterSpec &spec, const Device &device, const DeviceCall &call, const Tensors &inputs);

} // namespace moegen::test
