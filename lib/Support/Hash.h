#pragma once

#include <string>
#include <string_view>

namespace moegen {

// XXH3-128 as 32 hex digits. It guards against accidents, not against attackers.
std::string hash_hex(std::string_view bytes);
bool is_hash(std::string_view text);

} // namespace moegen
