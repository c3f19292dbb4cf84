// Random specs under random schedules, against the reference.
#pragma once

#include "Common/RandomSpecs.h"
#include "Runtime/Device.h"

namespace moegen::test {

// Runs `cases_each` cases of each of random_kinds(), with the seeds from 0 up, on every core, and prints how much it
// checked. Each wrong one fails the test. MOEGEN_RANDOM_SECONDS runs as many as start in that time instead, and
// MOEGEN_RANDOM_SEED moves the first seed.
void check_random_cases(const Device &device, const Sizes &most, int schedules_each, int cases_each);

} // namespace moegen::test
