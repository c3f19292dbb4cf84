#pragma once

#include <span>

#include "Spec/Arguments.h"

namespace moegen {

void check_rows(std::int64_t rows);

// Fills in the defaults. Refuses, by name, a pointer that is missing or misaligned, and an output that overlaps
// another tensor. It allocates nothing unless it refuses.
BoundArgs bind_arguments(const RouterSpec &spec, std::span<const Argument> arguments, const RouteArgs &given);

} // namespace moegen
