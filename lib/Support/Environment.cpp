#include "Support/Environment.h"

#include <cstdio>
#include <cstdlib>
#include <mutex>
#include <set>

namespace moegen {

std::optional<std::string> environment(const char *name) {
  const char *value = std::getenv(name);
  if (value == nullptr || *value == '\0')
    return std::nullopt;
  return value;
}

void warn_once(const std::string &topic, const std::string &message) {
  static std::mutex mutex;
  static std::set<std::string> seen;
  const std::scoped_lock lock(mutex);
  if (seen.insert(topic).second)
    std::fprintf(stderr, "moe-gen: warning: %s\n", message.c_str());
}

} // namespace moegen
