// A server's weeks of work, in seconds.
#pragma once

#include <cstdint>
#include <malloc.h>

#include "moegen/router.h"

namespace moegen::test {

// What malloc has handed out and not had back, in every thread.
inline std::int64_t heap_bytes() {
  const struct mallinfo2 heap = ::mallinfo2();
  return static_cast<std::int64_t>(heap.uordblks + heap.hblkhd);
}

// Each cycle prepares a router, launches it a thousand times and destroys it.
inline void prepare_and_launch(const RouterSpec &spec, const RouteArgs &args, void *stream, int cycles) {
  for (int cycle = 0; cycle < cycles; ++cycle) {
    const Router router(spec, 0);
    for (int launch = 0; launch < 1000; ++launch)
      router.launch(args, stream);
  }
}

} // namespace moegen::test
