#pragma once

#include "Common/Assertions.h"
#include "Common/ScopedVariable.h"
#include "StandIn/Libraries/StandIn.h"
#include "Support/Files.h"
#include "moegen/moegen.h"

namespace moegen::test {

// The stand-in driver and NVRTC, and an empty cache.
class StandInTest : public testing::Test {
protected:
  // A process loads a kernel once, so only a new one makes it go to the cache.
  static RouterSpec unseen_spec() {
    static int count = 0;
    return {.experts = 12, .top_k = 2, .epsilon = ++count * 0.125};
  }

  // Nothing reads or writes through these addresses.
  static RouteArgs args_of(std::int64_t rows) {
    const auto address = [](std::uintptr_t which) {
      return reinterpret_cast<void *>(which << 40); // NOLINT(performance-no-int-to-ptr)
    };
    return {.rows = rows, .logits = address(1), .weights = address(2), .ids = address(3)};
  }

  // With one kernel.
  static Router prepared(const RouterSpec &spec, int device = 0) { return {spec, device, {.schedule = kSchedule}}; }

  static stand_in::Launched launch(const Router &router, std::int64_t rows = 1, void *stream = nullptr) {
    router.launch(args_of(rows), stream);
    return stand_in::launched();
  }

  static constexpr const char *kSchedule = "warp-rows8-vec1";

  const TemporaryFolder folder;
  const ScopedVariable cache_variable{"MOEGEN_CACHE_DIR", folder.path()};
  const ScopedVariable nvrtc_variable{"MOEGEN_NVRTC", MOEGEN_STAND_IN_NVRTC};
  const RouterSpec spec = unseen_spec();
};

} // namespace moegen::test
