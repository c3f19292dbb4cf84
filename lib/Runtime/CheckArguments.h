#pragma once

#include <span>

#include "Spec/Arguments.h"

namespace moegen {

// Refuses, by name, a pointer that is missing or misaligned, a factor that is not finite, too small a workspace, and
// an output that overlaps another tensor. `bound` must have been through complete_sizes(). It allocates nothing unless
// it refuses.
void check_arguments(const AnySpec &spec, std::span<const Argument> arguments, const BoundArgs &bound);

} // namespace moegen
