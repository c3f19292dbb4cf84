// What MOEGEN_LOG shows.
#pragma once

#include <cstdio>
#include <unistd.h>

#include "Support/Environment.h"
#include "Support/Text.h"

namespace moegen {

// One write, with the process's id, since ranks often share a standard error.
template <class... Parts> void log_line(const Parts &...parts) {
  if (environment_switch("MOEGEN_LOG", false))
    std::fputs(cat("moe-gen[", ::getpid(), "]: ", parts..., '\n').c_str(), stderr);
}

} // namespace moegen
