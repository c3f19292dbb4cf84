// Specs and schedules that several suites use.
#pragma once

#include <cstdint>
#include <string_view>
#include <vector>

#include "Spec/Schedule.h"

namespace moegen::test {

// A model that `moe-gen models` lists, with the fields of a JSON object overridden.
RouterSpec model_with(std::string_view model, std::string_view fields);

// A legal warp, lanes-scan and lanes-filter schedule, as far as the spec has them. The seed picks which.
std::vector<Schedule> one_of_each_family(const RouterSpec &spec, std::uint64_t seed = 0);
// The same, among the schedules with vector loads.
std::vector<Schedule> one_of_each_family_with_vectors(const RouterSpec &spec);

} // namespace moegen::test
