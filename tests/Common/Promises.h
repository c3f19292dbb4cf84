// What docs/around.md promises of one kind of kernel, beyond its answers on samples.
#pragma once

#include <cstdint>

#include "Runtime/Plan.h"

namespace moegen::test {

// Those of the plan's kind, at this many rows.
void expect_promises_are_kept(const Plan &plan, const Device &device, std::int64_t rows);

} // namespace moegen::test
