#include "Spec/Schedule.h"

#include <set>

#include "Spec/RouteHeuristic.h"
#include "Support/Errors.h"
#include "Support/Interface.h"

namespace moegen {
namespace {

const char *objection_to_fusing(const AnySpec &spec, const Schedule &schedule) {
  if (!schedule.sort || !schedule.sort->fused)
    return nullptr;
  if (!schedule.route)
    return "there is no router to fuse the sort with";
  RouteSchedule fused = *schedule.route;
  fused.rows_per_block = schedule.sort->few_rows;
  const SortSpec sort = sort_of(spec).value();
  if (fused.lanes < sort.top_k)
    return "a fused sort needs a lane for each column";
  return objection(router_of(spec).value(), fused, fused_shared_bytes(sort, *schedule.sort));
}

// Only the parts that it has are judged.
const char *objection_to_parts(const AnySpec &spec, const Schedule &schedule) {
  for (const char *reason :
       {schedule.gate ? objection(gate_of(spec).value(), *schedule.gate) : nullptr,
        schedule.route ? objection(router_of(spec).value(), *schedule.route) : nullptr,
        schedule.sort ? objection(sort_of(spec).value(), *schedule.sort) : nullptr,
        schedule.activation ? objection(activation_of(spec).value(), *schedule.activation) : nullptr})
    if (reason != nullptr)
      return reason;
  return objection_to_fusing(spec, schedule);
}

template <class Choice>
std::vector<Schedule> with_each(const AnySpec &spec, Schedule schedule, std::optional<Choice> Schedule::*part,
                                const std::vector<Choice> &choices) {
  std::vector<Schedule> legal;
  for (const Choice &choice : choices)
    if (schedule.*part = choice; objection_to_parts(spec, schedule) == nullptr)
      legal.push_back(schedule);
  return legal;
}

} // namespace

std::string Schedule::name() const {
  std::vector<std::string> names;
  const auto add = [&](const auto &...parts) { ((parts ? names.push_back(parts->name()) : void()), ...); };
  add(gate, route, sort, activation);
  return join(names, "+");
}

std::optional<Schedule> Schedule::parse(std::string_view name) {
  Schedule schedule;
  for (const std::string &part : split(name, '+')) {
    if (part.starts_with("gate"))
      schedule.gate = GateSchedule::parse(part);
    else if (part.starts_with("sort"))
      schedule.sort = SortSchedule::parse(part);
    else if (part.starts_with("act"))
      schedule.activation = ActivationSchedule::parse(part);
    else
      schedule.route = RouteSchedule::parse(part);
  }
  return name.empty() ? std::nullopt : if_named(schedule, name);
}

std::vector<Part> parts_of(const AnySpec &spec) {
  std::vector<Part> parts;
  for (const auto &[part, present] : {std::pair{Part::Gate, gate_of(spec).has_value()},
                                      {Part::Route, router_of(spec).has_value()},
                                      {Part::Sort, sort_of(spec).has_value()},
                                      {Part::Activation, activation_of(spec).has_value()}})
    if (present)
      parts.push_back(part);
  return parts;
}

Schedule with_no_trigger(Schedule schedule) {
  if (schedule.gate)
    schedule.gate->late = false;
  if (schedule.route)
    schedule.route->trigger = Trigger::First;
  if (schedule.sort)
    schedule.sort->late = false;
  return schedule;
}

std::optional<std::string> objection(const AnySpec &spec, const Schedule &schedule) {
  if (schedule.gate.has_value() != gate_of(spec).has_value() ||
      schedule.route.has_value() != router_of(spec).has_value() ||
      schedule.sort.has_value() != sort_of(spec).has_value() ||
      schedule.activation.has_value() != activation_of(spec).has_value())
    return "it must have the same parts as " + heuristic_schedules(spec).front().name();
  const char *reason = objection_to_parts(spec, schedule);
  return reason == nullptr ? std::nullopt : std::optional<std::string>(reason);
}

Schedule parse_legal_schedule(const AnySpec &spec, std::string_view name) {
  const std::optional<Schedule> schedule = Schedule::parse(name);
  // Only the tool can list them, and Python's package does not have it.
  const auto remedy = [&] {
    return interface_in_use() == Interface::Tool
               ? "`moe-gen schedules` lists those that are legal"
               : cat("name a legal one, such as ", heuristic_schedules(spec).front().name(),
                     ", or none for the usual choice");
  };
  if (!schedule)
    refuse("schedule ", quote(name), " is not of the form ", heuristic_schedules(spec).back().name(), "; ", remedy());
  if (const auto reason = objection(spec, *schedule))
    refuse("schedule ", name, " is not legal for this spec: ", *reason, "; ", remedy());
  return *schedule;
}

PerBucket<Schedule> heuristic_schedules(const AnySpec &spec, const PerBucket<Schedule> &given) {
  const std::optional<RouterSpec> router = router_of(spec);
  const PerBucket<RouteSchedule> routes = router ? heuristic_routes(*router) : PerBucket<RouteSchedule>();
  PerBucket<Schedule> chosen;
  for (std::size_t bucket = 0; bucket < chosen.size(); ++bucket) {
    Schedule &schedule = chosen[bucket];
    if (objection_to_parts(spec, given[bucket]) == nullptr)
      schedule = given[bucket];
    if (router && !schedule.route)
      schedule.route = routes[bucket];
    for (const Part part : parts_of(spec))
      if (part != Part::Route && (part != Part::Gate || !schedule.gate))
        schedule = variations(spec, schedule, part, kBuckets[bucket].typical_rows).at(0);
  }
  return chosen;
}

std::vector<Schedule> variations(const AnySpec &spec, const Schedule &schedule, Part part, std::int64_t rows) {
  switch (part) {
  case Part::Gate:
    return with_each(spec, schedule, &Schedule::gate, gates_by_promise(gate_of(spec).value(), rows, !schedule.route));
  case Part::Route:
    return with_each(spec, schedule, &Schedule::route, routes_by_promise(router_of(spec).value(), rows));
  case Part::Sort:
    return with_each(spec, schedule, &Schedule::sort, sorts_by_promise(sort_of(spec).value(), rows));
  case Part::Activation:
    break;
  }
  return with_each(spec, schedule, &Schedule::activation, activations_by_promise(activation_of(spec).value(), rows));
}

std::vector<Schedule> legal_schedules(const AnySpec &spec) {
  Schedule usual = heuristic_schedules(spec).front();
  if (usual.sort)
    usual.sort->fused = false; // which would rule some routes out
  std::set<Schedule> legal;
  for (const Part part : parts_of(spec))
    for (const Schedule &schedule : variations(spec, usual, part, 1))
      legal.insert(schedule);
  return {legal.begin(), legal.end()};
}

} // namespace moegen
