#pragma once

#include "Runtime/Plan.h"
#include "moegen/launch.h"

namespace moegen {

// Validates the spec, chooses its schedules, and loads every kernel on CUDA device `device`.
std::shared_ptr<const Plan> prepare(const Spec &spec, int device, const PrepareOptions &options);

// For the spec's shortcut, which it must have.
PrepareOptions shortcut_options(const Spec &spec, const PrepareOptions &options);

} // namespace moegen
