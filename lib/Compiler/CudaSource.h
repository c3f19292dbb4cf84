// The text around a generated kernel.
#pragma once

#include <string>
#include <string_view>

#include "Compiler/Kernel.h"

namespace moegen {

// Refuses a name that could not be a function's.
void check_kernel_name(std::string_view name);

// A comment that says what the kernel does and how to launch it.
std::string banner(const Launch &launch, const Kernel &kernel);

// Lays out EmitC's output for people.
std::string tidied(std::string_view code);

// Replaces each #include by that header of the device library, once, behind an include guard.
std::string with_templates(std::string_view code);

// A header of the device library, as it is in templates/.
std::string_view template_text(std::string_view name);

// A host function that launches the kernel through the CUDA runtime.
std::string host_launcher(const Launch &launch, const Kernel &kernel);

} // namespace moegen
