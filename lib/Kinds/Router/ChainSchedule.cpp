// How a router shares its schedule, and its kernel, with its gate and its sort.
#include "Kinds/Gate/Schedule.h"
#include "Kinds/Router/Chain.h"
#include "Kinds/Router/Schedule.h"
#include "Kinds/Sort/Schedule.h"

namespace moegen {
namespace {

const char *objection_to_fusing(const RouterSpec &spec, const SortSpec &sort_spec, RouteSchedule route,
                                const SortSchedule &sort) {
  route.rows_per_block = sort.few_rows;
  if (route.lanes < sort_spec.top_k)
    return "a fused sort needs a lane for each column";
  return route_objection(spec, route, fused_shared_bytes(sort_spec, sort));
}

} // namespace

std::vector<const Space *> ChainDefinition::spaces() const {
  std::vector<const Space *> spaces = {&RouteSchedule::space()};
  if (gate_)
    spaces.insert(spaces.begin(), &GateSchedule::space());
  if (sort_)
    spaces.push_back(&SortSchedule::space());
  return spaces;
}

const char *ChainDefinition::objection(const Schedule &schedule, const Target &target) const {
  const auto gate = schedule.get<GateSchedule>();
  const auto sort = schedule.get<SortSchedule>();
  for (const char *reason :
       {gate ? gate_objection(gate_.value(), *gate) : nullptr, RouterDefinition::objection(schedule, target),
        sort ? sort_objection(sort_.value(), *sort) : nullptr})
    if (reason != nullptr)
      return reason;
  if (!sort || !sort->fused)
    return nullptr;
  return objection_to_fusing(spec(), sort_.value(), schedule.get<RouteSchedule>().value(), *sort);
}

double ChainDefinition::penalty(const Part &part, std::int64_t rows, const Target &target) const {
  if (part.space == &GateSchedule::space())
    return gate_penalty(gate_.value(), part.as<GateSchedule>(), rows, /*alone=*/false);
  if (part.space == &SortSchedule::space())
    return SortDefinition(sort_.value()).penalty(part, rows, target);
  return RouterDefinition::penalty(part, rows, target);
}

// A fused sort would rule some routes out.
Schedule ChainDefinition::loosened(Schedule schedule) const {
  if (auto sort = schedule.get<SortSchedule>()) {
    sort->fused = false;
    schedule.set(Part::of(*sort));
  }
  return schedule;
}

std::vector<Launch> ChainDefinition::launches(const Schedule &schedule, std::int64_t rows, const Target &target) const {
  const auto sort = schedule.get<SortSchedule>();
  const int fused_rows = sort && sort->fused && rows > 0 && rows <= sort->few_rows ? sort->few_rows : 0;
  std::vector<Launch> launches;
  if (rows > 0) {
    Schedule own;
    if (runs_gate(rows)) {
      const GateSchedule gate = schedule.get<GateSchedule>().value();
      launches = gate_launches(gate_.value(), gate, /*alone=*/false);
      own.set(Part::of(GateSchedule{.experts = 8, .warps = gate.warps})); // only its number of parts matters
    }
    RouteSchedule route = schedule.get<RouteSchedule>().value();
    route.rows_per_block = fused_rows > 0 ? fused_rows : route.rows_per_block;
    own.set(Part::of(route));
    if (fused_rows > 0)
      own.set(Part::of(SortSchedule{.few_rows = fused_rows, .fused = true}));
    const RouterSpec gated = runs_gate(rows) ? spec() : without_gate(spec());
    Launch &routing = launches.emplace_back(route_launch(fused_rows > 0 ? gated : without_sort(gated), own));
    if (runs_gate(rows) || fused_rows > 0)
      routing.most_rows = fused_rows > 0 ? fused_rows : kMostGateRows;
  }
  if (sort_ && fused_rows == 0)
    std::ranges::move(SortDefinition(*sort_).launches(schedule, rows, target), std::back_inserter(launches));
  return launches;
}

std::set<std::int64_t> ChainDefinition::switching_rows(const Schedule &schedule) const {
  std::set<std::int64_t> rows = sort_ ? SortDefinition(*sort_).switching_rows(schedule) : std::set<std::int64_t>();
  if (gate_)
    rows.insert(kMostGateRows);
  return rows;
}

std::int64_t ChainDefinition::hard_rows(std::int64_t timed) const { return std::max<std::int64_t>(timed - 1, 1); }

std::size_t ChainDefinition::most_timed(const Space &space, std::int64_t rows) const {
  if (&space == &RouteSchedule::space())
    return 16;
  return &space == &GateSchedule::space() && !runs_gate(rows) ? 0 : kMostTimed;
}

bool ChainDefinition::is_worth_timing(const Part &part, std::int64_t rows) const {
  return part.space != &RouteSchedule::space() || RouterDefinition::is_worth_timing(part, rows);
}

// The gate and the sort must match, but for their switches.
double ChainDefinition::distance(const Spec &recorded) const {
  const auto parts = [](RouterSpec one) {
    one.pdl = one.constant_tables = true;
    return std::pair(gate_of(one), sort_of(one));
  };
  return parts(spec()) == parts(*recorded.as<RouterSpec>()) ? RouterDefinition::distance(recorded) : kTooFar;
}

std::optional<Spec> ChainDefinition::simpler() const { return sort_ ? without_sort(spec()) : without_gate(spec()); }

} // namespace moegen
