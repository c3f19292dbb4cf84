// Specs and schedules that several suites use.
#pragma once

#include <cstdint>
#include <string_view>
#include <vector>

#include "Compiler/Compiler.h"
#include "Kernel/Scheduling.h"
#include "Kinds/Router/Schedule.h"
#include "Runtime/Plan.h"

namespace moegen::test {

// A model that `moe-gen models` lists, with the fields of a JSON object overridden.
RouterSpec model_with(std::string_view model, std::string_view fields);

// A router with every kind of input.
RouterSpec spec_with_every_input(Guard guard);
// 67 hard rows, of which some are padding, or all.
Tensors guarded_inputs(const RouterSpec &spec, bool all_padding);

inline RouteSchedule route_of(const Schedule &schedule) { return schedule.get<RouteSchedule>().value(); }

// The one kernel of a router alone.
Kernel generate_router(const RouterSpec &spec, const Schedule &schedule);
// A plan that launches `kernel` in its place.
Plan plan_with(const RouterSpec &spec, const Schedule &schedule, const std::shared_ptr<const LoadedKernel> &kernel);

// A legal warp, lanes-scan and lanes-filter schedule, as far as the spec has them. The seed picks which.
std::vector<Schedule> one_of_each_family(const RouterSpec &spec, std::uint64_t seed = 0);
// The same, among the schedules with vector loads.
std::vector<Schedule> one_of_each_family_with_vectors(const RouterSpec &spec);

} // namespace moegen::test
