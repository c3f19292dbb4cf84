#include "Support/Environment.h"

#include <cstdio>
#include <cstdlib>
#include <mutex>
#include <set>

#include "Support/Errors.h"

namespace moegen {

std::optional<std::string> environment(const char *name) {
  const char *value = std::getenv(name);
  if (value == nullptr || *value == '\0')
    return std::nullopt;
  return value;
}

bool environment_switch(const char *name, bool usual) {
  const std::string setting = lower_case(environment(name).value_or(usual ? "on" : "off"));
  const bool on = setting == "on" || setting == "1" || setting == "true";
  if (!on && setting != "off" && setting != "0" && setting != "false")
    refuse(name, " must be on or off, not ", quote(setting));
  return on;
}

void warn_once(const std::string &topic, const std::string &message) {
  static std::mutex mutex;
  static std::set<std::string> seen;
  const std::scoped_lock lock(mutex);
  if (seen.insert(topic).second)
    std::fprintf(stderr, "moe-gen: warning: %s\n", message.c_str());
}

} // namespace moegen
