// Random specs under random schedules, against the reference.
#pragma once

#include "Common/RandomSpecs.h"
#include "Runtime/Device.h"

namespace moegen::test {

// Runs the cases with the seeds from 0 up to `cases`, on every core, and prints how much it checked. Each wrong one
// fails the test. MOEGEN_RANDOM_SECONDS runs as many as start in that time instead, and MOEGEN_RANDOM_SEED moves the
// first seed.
void check_random_cases(const Device &device, const Sizes &most, int schedules_each, int cases);

} // namespace moegen::test
