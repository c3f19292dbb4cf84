#pragma once

#include <vector>

#include "Check/ArgumentTensors.h"
#include "Kernel/Scheduling.h"
#include "Runtime/Device.h"

namespace moegen {

// Runs each schedule on `rows` ordinary rows and `rows` hard ones, and on fewer where those run other kernels. An
// Examiner judges them, in every row.
std::vector<Verdict> verify_schedules(const Spec &spec, const Device &device, const std::vector<Schedule> &schedules,
                                      std::int64_t rows, std::uint64_t seed);

} // namespace moegen
