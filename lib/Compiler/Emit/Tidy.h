// EmitC's output, laid out for people.
#pragma once

#include <string>
#include <string_view>

namespace moegen {

// EmitC numbers its variables. One whose type is given like this gets its name from tidied().
std::string type_with_name(std::string_view type, std::string_view name);

// Names the variables, indents loops, and breaks long lines.
std::string tidied(std::string_view code);

} // namespace moegen
