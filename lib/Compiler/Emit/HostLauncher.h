#pragma once

#include <string>

#include "Compiler/Kernel.h"
#include "Kernel/Launch.h"

namespace moegen {

// A host function that checks the sizes, and launches the kernel through the CUDA runtime.
std::string host_launcher(const Launch &launch, const Kernel &kernel);

} // namespace moegen
