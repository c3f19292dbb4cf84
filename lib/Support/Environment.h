#pragma once

#include <optional>
#include <string>

namespace moegen {

// An environment variable. An empty one counts as unset.
std::optional<std::string> environment(const char *name);

// An environment variable that is on or off, 1 or 0, true or false.
bool environment_switch(const char *name, bool usual);

// Writes to standard error, the first time that `topic` comes up in this process.
void warn_once(const std::string &topic, const std::string &message);

} // namespace moegen
