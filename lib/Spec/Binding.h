// From each kind's public arguments to the values that its kernels take.
#pragma once

#include <span>

#include "Spec/Arguments.h"

namespace moegen {

// No pointers, and the spec's own factors and constants.
BoundArgs usual_arguments(const AnySpec &spec);

BoundArgs bound_arguments(const AnySpec &spec, const RouteArgs &args);
BoundArgs bound_arguments(const AnySpec &spec, const GateArgs &args);
BoundArgs bound_arguments(const AnySpec &spec, const SortArgs &args);
BoundArgs bound_arguments(const AnySpec &spec, const ActivationArgs &args);

// Fills in the sizes and strides that were left 0, and refuses those that are out of range.
void complete_sizes(const AnySpec &spec, std::span<const Argument> arguments, BoundArgs &bound);

void check_rows(const AnySpec &spec, std::int64_t rows);

} // namespace moegen
