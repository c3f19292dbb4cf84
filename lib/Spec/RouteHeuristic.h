#pragma once

#include "Spec/Buckets.h"
#include "Spec/RouteSchedule.h"

namespace moegen {

// A good legal schedule for each bucket, with no measurement.
PerBucket<RouteSchedule> heuristic_routes(const RouterSpec &spec);

// Every legal schedule, from the heuristic's choice for this row count to the least likely.
std::vector<RouteSchedule> routes_by_promise(const RouterSpec &spec, std::int64_t rows);

} // namespace moegen
