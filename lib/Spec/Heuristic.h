#pragma once

#include "Spec/Buckets.h"
#include "Spec/Schedule.h"

namespace moegen {

// A good legal schedule for each bucket, with no measurement.
PerBucket<Schedule> heuristic_schedules(const RouterSpec &spec);

} // namespace moegen
