// The face of moe-gen that this program is, so that a message can give its remedy in the reader's own terms.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>

namespace moegen {

enum class Interface : std::uint8_t { Library, Tool, Python };

// The tool and the Python module each hold their own copy of the libraries, and call this as they start.
void set_interface_in_use(Interface interface);
Interface interface_in_use();

// A field or an option as its user would write it: `--top-k 2`, `top_k=2` or `"top_k": 2`. `value` is a number, true,
// false or a word. With no value, it is the name alone.
std::string setting(std::string_view name, std::string_view value = {});

} // namespace moegen
