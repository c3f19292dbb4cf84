#pragma once

#include <cstdint>
#include <vector>

#include "Kernel/Scheduling.h"

namespace moegen {

// `usual`, and then those of its variations in one part that could be the fastest at this row count, the likelier
// sooner. `in_use` comes early, so that a short budget cannot replace it without having timed it.
std::vector<Schedule> search_space(const Spec &spec, std::int64_t rows, const Space &space, const Schedule &usual,
                                   const Schedule &in_use, const Target &target = {});

} // namespace moegen
