#pragma once

#include <cstdlib>
#include <optional>
#include <string>

#include "Support/Environment.h"

namespace moegen::test {

// Sets or unsets an environment variable while it lives.
class ScopedVariable {
public:
  ScopedVariable(const char *name, const std::optional<std::string> &value) : name_(name), before_(environment(name)) {
    set(value);
  }
  ~ScopedVariable() { set(before_); }
  ScopedVariable(const ScopedVariable &) = delete;
  ScopedVariable &operator=(const ScopedVariable &) = delete;

private:
  void set(const std::optional<std::string> &value) const {
    if (value)
      ::setenv(name_, value->c_str(), 1);
    else
      ::unsetenv(name_);
  }

  const char *name_;
  std::optional<std::string> before_;
};

} // namespace moegen::test
