#pragma once

#include <cstdint>
#include <vector>

#include "Spec/Schedule.h"

namespace moegen {

// The legal schedules that could be the fastest at this row count: the heuristic's first, and the likelier sooner.
std::vector<Schedule> search_space(const RouterSpec &spec, std::int64_t rows);

} // namespace moegen
