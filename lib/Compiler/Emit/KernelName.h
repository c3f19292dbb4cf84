#pragma once

#include <string_view>

namespace moegen {

// Refuses a name that could not be a function's.
void check_kernel_name(std::string_view name);

} // namespace moegen
