// From a spec to CUDA source. No MLIR type appears here.
#pragma once

#include <string>

#include "Compiler/Kernel.h"
#include "Spec/Schedule.h"
#include "moegen/spec.h"

namespace moegen {

std::string default_kernel_name(const RouterSpec &spec);

// The router in the moe dialect, before any rewrite.
std::string router_mlir(const RouterSpec &spec, const std::string &kernel_name);

// The spec of a router as router_mlir() prints it, perhaps with its attributes or its score's function edited.
// Refuses, with its place in `file_name`, what no spec can describe.
RouterSpec spec_of_mlir(const std::string &text, const std::string &file_name);

// `schedule` must be legal for `spec`.
Kernel generate_router(const RouterSpec &spec, const Schedule &schedule, const std::string &kernel_name);
Kernel generate_router(const RouterSpec &spec, const Schedule &schedule);

} // namespace moegen
