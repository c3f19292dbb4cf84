#pragma once

#include <cstdint>
#include <vector>

#include "Spec/Schedule.h"

namespace moegen {

// The legal schedules that could be the fastest at this row count: the heuristic's first, and the likelier sooner.
// `in_use` comes early, so that a short budget cannot replace it without having timed it.
std::vector<Schedule> search_space(const RouterSpec &spec, std::int64_t rows, const Schedule &in_use);

} // namespace moegen
