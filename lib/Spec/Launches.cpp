#include "Spec/Launches.h"

#include <utility>

#include "Spec/SpecJson.h"

namespace moegen {
namespace {

// Lanes that pad one expert's last block, as in templates/dispatch_blocks.cuh.
constexpr int kPaddingTeam = 8;
constexpr int kAddingThreads = 128;

std::int64_t most_recounted_rows(const SortSpec &spec) { return kMostRecountedSlots / spec.top_k; }

void add_gate(std::vector<Launch> &launches, const GateSpec &spec, const GateSchedule &schedule, bool alone) {
  const int parts = schedule.parts(spec);
  const Grid grid = {.items_per_block = schedule.rows,
                     .copies = std::int64_t{ceil_div(spec.experts, schedule.experts)} * parts};
  const bool direct = alone && parts == 1;
  launches.push_back({direct ? Task::Project : Task::ProjectParts,
                      kernel_spec(spec),
                      {.gate = schedule},
                      schedule.warps * kWarpSize,
                      grid});
  if (alone && !direct)
    launches.push_back(
        {Task::AddParts, kernel_spec(spec), {.gate = schedule}, kAddingThreads, {spec.experts, kAddingThreads}});
}

void add_sort(std::vector<Launch> &launches, const SortSpec &spec, SortSchedule schedule, std::int64_t rows) {
  if (!schedule.fused && rows <= schedule.few_rows && rows > 0) {
    schedule = {.threads = kMostFewSlots, .few_rows = schedule.few_rows};
    launches.push_back({Task::SortFew, kernel_spec(spec), {.sort = schedule}, schedule.threads, {.most_blocks = 1}});
    return;
  }
  schedule = {schedule.threads, schedule.tiles, rows == 0 || (schedule.recount && rows <= most_recounted_rows(spec)),
              schedule.late};
  Grid grid = {spec.top_k, schedule.threads, 1, schedule.tiles};
  if (!schedule.recount)
    launches.push_back({Task::Count, kernel_spec(spec), {.sort = schedule}, schedule.threads, grid});
  grid.extra_blocks =
      std::min(16, ceil_div(spec.experts * (spec.sort == Sort::Blocks ? kPaddingTeam : 1), schedule.threads));
  launches.push_back({Task::Sort, kernel_spec(spec), {.sort = schedule}, schedule.threads, grid});
}

Launch route_launch(const RouterSpec &spec, Schedule schedule, bool fused) {
  RouteSchedule &route = schedule.route.value();
  if (fused)
    route.rows_per_block = schedule.sort.value().few_rows;
  schedule.sort = fused ? std::optional(SortSchedule{.few_rows = route.rows_per_block, .fused = true}) : std::nullopt;
  if (spec.hidden_size == 0)
    schedule.gate.reset();
  else
    schedule.gate = {.experts = 8, .warps = schedule.gate.value().warps}; // only its number of parts matters
  return {Task::Route,
          kernel_spec(fused ? spec : without_sort(spec)),
          schedule,
          route.threads(),
          {.items_per_block = route.rows_per_block}};
}

Launch activation_launch(const ActivationSpec &spec, const ActivationSchedule &schedule) {
  const Grid grid = {.items_per_row = spec.width / schedule.vector,
                     .items_per_block = std::int64_t{schedule.threads} * schedule.unroll,
                     .most_blocks = schedule.blocks};
  return {Task::Activate, kernel_spec(spec), {.activation = schedule}, schedule.threads, grid};
}

} // namespace

std::int64_t most_rows(const Launch &launch) {
  if (launch.schedule.sort && launch.schedule.sort->few_rows > 0)
    return launch.schedule.sort->few_rows;
  return gate_of(launch.spec) ? kMostGateRows : most_rows(launch.spec);
}

std::vector<Launch> launches_of(const AnySpec &spec, const Schedule &schedule, std::int64_t rows) {
  const AnySpec running = spec_at(spec, rows);
  const bool fused = rows > 0 && schedule.sort && schedule.sort->fused && rows <= schedule.sort->few_rows;
  std::vector<Launch> launches;
  if (const auto gate = gate_of(running); gate && rows > 0)
    add_gate(launches, *gate, schedule.gate.value(), !schedule.route);
  if (const auto router = router_of(running); router && rows > 0)
    launches.push_back(route_launch(*router, schedule, fused));
  if (const auto sort = sort_of(running); sort && !fused) // with no rows too, for its totals
    add_sort(launches, *sort, schedule.sort.value(), rows);
  if (const auto activation = activation_of(running); activation && rows > 0)
    launches.push_back(activation_launch(*activation, schedule.activation.value()));
  return launches;
}

std::set<std::int64_t> switching_rows(const AnySpec &spec, const Schedule &schedule) {
  std::set<std::int64_t> rows = {0};
  if (schedule.gate)
    rows.insert(kMostGateRows);
  if (schedule.sort)
    rows.insert({schedule.sort->few_rows, schedule.sort->recount ? most_recounted_rows(sort_of(spec).value()) : 0});
  return rows;
}

std::vector<RowSpan> spans_of(const AnySpec &spec, const Schedule &schedule, std::size_t bucket) {
  const std::int64_t last = std::min(kBuckets[bucket].most_rows, most_rows(spec));
  std::set<std::int64_t> rows = switching_rows(spec, schedule);
  rows.insert(last);
  std::vector<RowSpan> spans;
  std::int64_t fewest = bucket == 0 ? 0 : fewest_rows(bucket);
  for (const std::int64_t most : rows)
    if (most >= fewest && most <= last)
      spans.push_back({std::exchange(fewest, most + 1), most});
  return spans;
}

std::size_t workspace_bytes(const AnySpec &spec, std::int64_t max_rows) {
  std::int64_t words = 0;
  if (const auto gate = gate_of(spec))
    words = std::min(max_rows, kMostGateRows) * std::min(gate_slices(*gate), kMostGateParts) * gate->experts;
  // The sort starts once the router has finished with the gate's parts, so they share the space.
  if (const auto sort = sort_of(spec)) {
    const Grid finest = {
        .items_per_row = sort->top_k, .items_per_block = kFewestSortThreads, .most_blocks = kMostSortTiles};
    words = std::max(words, std::int64_t{finest.blocks(max_rows)} * ceil_div(sort->experts, 4) * 4);
  }
  return 4 * words;
}

} // namespace moegen
