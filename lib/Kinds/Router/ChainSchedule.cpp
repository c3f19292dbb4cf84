// How a router shares its schedule, and its kernel, with its norm, its gate and its sort.
#include "Kinds/Router/Capacity.h"
#include "Kinds/Router/Chain.h"
#include "Kinds/Router/Schedule.h"
#include "Kinds/Sort/Schedule.h"
#include "Support/Errors.h"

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
  if (norm_)
    spaces.insert(spaces.begin(), &RowSchedule::space());
  if (sort_)
    spaces.push_back(&SortSchedule::space());
  return spaces;
}

const char *ChainDefinition::objection(const Schedule &schedule, const Target &target) const {
  const auto gate = schedule.get<GateSchedule>();
  const auto sort = schedule.get<SortSchedule>();
  for (const char *reason :
       {norm_ ? NormDefinition(*norm_).objection(schedule, target) : nullptr,
        gate ? gate_objection(gate_.value(), *gate, gate_use(), target) : nullptr,
        RouterDefinition::objection(schedule, target), sort ? sort_objection(sort_.value(), *sort) : nullptr})
    if (reason != nullptr)
      return reason;
  // A schedule of tiles stands for another one of slices in each bucket.
  const auto does_not_fit = [&](const Bucket &bucket) {
    return folds(bucket.most_rows) && gated_launches(schedule, bucket.most_rows, target).empty();
  };
  if (gate && schedule.get<RouteSchedule>() && std::ranges::any_of(kBuckets, does_not_fit))
    return "with a folded norm, the gate and the router must fit one block's shared memory";
  if (!sort || !sort->fused)
    return nullptr;
  return objection_to_fusing(spec(), sort_.value(), schedule.get<RouteSchedule>().value(), *sort);
}

double ChainDefinition::penalty(const Part &part, std::int64_t rows, const Target &target) const {
  if (part.space == &GateSchedule::space())
    return gate_penalty(gate_.value(), part.as<GateSchedule>(), rows, gate_use(), target);
  if (part.space == &RowSchedule::space())
    return NormDefinition(norm_.value()).penalty(part, rows, target);
  if (part.space == &SortSchedule::space()) {
    // One block is slow to collect several wide rows from a gate.
    const bool is_slow = gate_ && spec().experts > 128 && part.as<SortSchedule>().fused;
    return SortDefinition(sort_.value()).penalty(part, rows, target) + (is_slow ? 2 : 0);
  }
  return RouterDefinition::penalty(part, rows, target);
}

// A large batch's fused tile routes its rows with a few warps, in passes. So instructions count for more than latency,
// as they do for a router alone only in the largest batches.
std::int64_t ChainDefinition::rows_in_effect(const Space &space, const Schedule &schedule, std::int64_t rows) const {
  const auto gate = schedule.get<GateSchedule>();
  const bool is_in_tile = &space == &RouteSchedule::space() && gate && gate->is_tiled() && gate->fused;
  return is_in_tile && rows > 4096 ? std::max(rows, kBuckets.back().typical_rows) : rows;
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
  std::vector<Launch> launches;
  if (rows > 0 && gate_) {
    launches = gated_launches(schedule, rows, target);
    if (launches.empty())
      fail(ErrorKind::Internal, schedule.name(), " is legal, yet has no kernel for ", rows, " rows");
  } else if (rows > 0) {
    RouteSchedule route = schedule.get<RouteSchedule>().value();
    const SortSchedule sort = schedule.get<SortSchedule>().value();
    Launch routing = route_launch(without_sort(spec()), Schedule::of(route));
    if (sort.fused && rows <= sort.few_rows) {
      route.rows_per_block = sort.few_rows;
      routing = route_launch(spec(), Schedule::of(route, SortSchedule{.few_rows = sort.few_rows, .fused = true}));
      routing.most_rows = sort.few_rows;
    }
    launches = capacity_launches(without_sort(spec()), schedule, routing, rows);
  }
  if (sort_ && (launches.empty() || !launches.back().schedule.get<SortSchedule>()))
    std::ranges::move(SortDefinition(*sort_).launches(schedule, rows, target), std::back_inserter(launches));
  return launches;
}

std::set<std::int64_t> ChainDefinition::switching_rows(const Schedule &schedule) const {
  std::set<std::int64_t> rows = sort_ ? SortDefinition(*sort_).switching_rows(schedule) : std::set<std::int64_t>();
  rows.merge(capacity_switching_rows(without_sort(spec()), schedule));
  if (gate_)
    rows.insert(kFewGateRows);
  if (gate_ && sort_)
    rows.insert(1);
  return rows;
}

std::int64_t ChainDefinition::hard_rows(std::int64_t timed) const { return std::max<std::int64_t>(timed - 1, 1); }

std::size_t ChainDefinition::most_timed(const Space &space, std::int64_t rows) const {
  if (&space == &RouteSchedule::space())
    return 16;
  if (&space == &RowSchedule::space() && folds(rows))
    return 0;
  return &space == &GateSchedule::space() ? GateDefinition(gate_.value()).most_timed(space, rows) : kMostTimed;
}

bool ChainDefinition::is_worth_timing(const Part &part, std::int64_t rows) const {
  return part.space != &RouteSchedule::space() || RouterDefinition::is_worth_timing(part, rows);
}

// The norm, the gate and the sort must match, but for their switches.
double ChainDefinition::distance(const Spec &recorded) const {
  const auto parts = [](RouterSpec one) {
    one.pdl = one.constant_tables = true;
    return std::tuple(norm_of(one), one.fold_norm, gate_of(one), sort_of(one));
  };
  return parts(spec()) == parts(*recorded.as<RouterSpec>()) ? RouterDefinition::distance(recorded) : kTooFar;
}

std::optional<Spec> ChainDefinition::simpler() const {
  if (norm_)
    return without_norm(spec());
  return sort_ ? without_sort(spec()) : without_gate(spec());
}

} // namespace moegen
