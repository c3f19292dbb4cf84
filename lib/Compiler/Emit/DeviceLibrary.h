// The headers of templates/, which are embedded in the binary.
#pragma once

#include <string>
#include <string_view>

namespace moegen {

// Replaces the #includes by those headers of the device library, each once, at the top.
std::string with_templates(std::string_view code);

} // namespace moegen
