#pragma once

#include <optional>
#include <string>

namespace moegen {

// An environment variable. An empty one counts as unset.
std::optional<std::string> environment(const char *name);

// Writes to standard error, the first time that `topic` comes up in this process.
void warn_once(const std::string &topic, const std::string &message);

} // namespace moegen
