#pragma once

#include <cmath>

#include "Spec/Buckets.h"
#include "Spec/Schedule.h"

namespace moegen {

// How far apart two sizes are.
inline double doublings(double a, double b) { return std::abs(std::log2(a / b)); }

// A good legal schedule for each bucket, with no measurement.
PerBucket<Schedule> heuristic_schedules(const RouterSpec &spec);

// Every legal schedule, from the heuristic's choice for this row count to the least likely.
std::vector<Schedule> by_promise(const RouterSpec &spec, std::int64_t rows);

} // namespace moegen
