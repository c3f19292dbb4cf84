// The text around a generated kernel.
#pragma once

#include <span>
#include <string>
#include <string_view>

#include "Compiler/Kernel.h"

namespace moegen {

// Refuses a name that could not be a function's.
void check_kernel_name(std::string_view name);

// `head` and then the list, broken after commas.
std::string wrapped_list(const std::string &head, std::string_view list);
// As a C++ expression.
std::string least_sorted_length(const SortSpec &spec);
// As lines of a comment. Launch arguments, such as `scale`, are left out unless they are among `more_flags`.
std::string emit_command(const AnySpec &spec, const Schedule &schedule, std::span<const std::string> more_flags);
// A comment that says what the kernel does and how to launch it; and with a `command`, how to generate it.
std::string banner(const Launch &launch, const Kernel &kernel, const std::string &command);

// Lays out EmitC's output for people.
std::string tidied(std::string_view code);

// Replaces each #include by that header of the device library, once, behind an include guard.
std::string with_templates(std::string_view code);

} // namespace moegen
