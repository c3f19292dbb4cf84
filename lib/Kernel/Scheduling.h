// Which schedules a spec can run under, and which are likely to be fast. Nothing here measures anything.
#pragma once

#include "Kernel/Spec.h"

namespace moegen {

// Nothing, unless the name has a part for each of the spec's spaces. The schedule need not be legal.
std::optional<Schedule> parse_schedule(const Spec &spec, std::string_view name);
Schedule parse_legal_schedule(const Spec &spec, std::string_view name, const Target &target = {});

// Why the spec cannot run under the parts that `schedule` has, if it cannot.
std::optional<std::string> objection(const Spec &spec, const Schedule &schedule, const Target &target = {});

// Without the parts that `spec` has no space for.
Schedule parts_for(const Spec &spec, Schedule schedule);
// The same work for a spec with no PDL.
Schedule with_no_trigger(Schedule schedule);

// A good legal schedule for each bucket. The parts that `given` has are kept, if they are legal and the other
// parts leave their rows in effect as they were.
PerBucket<Schedule> heuristic_schedules(const Spec &spec, const Target &target = {},
                                        const PerBucket<Schedule> &given = {});
// `schedule` with each legal choice for one of its parts, from the likeliest for this many rows.
std::vector<Schedule> variations(const Spec &spec, const Schedule &schedule, const Space &space, std::int64_t rows,
                                 const Target &target = {});
// Every legal schedule. Of a spec with several parts, those that vary one part of the heuristic's.
std::vector<Schedule> legal_schedules(const Spec &spec, const Target &target = {});

} // namespace moegen
