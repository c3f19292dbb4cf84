#include "Spec/RouteSchedule.h"

#include <algorithm>

#include "Spec/Meaning.h"
#include "Spec/Names.h"

namespace moegen {
namespace {

constexpr int kMostThreads = 512;
constexpr int kMostVector = 8;
constexpr int kMostBuckets = 256;

int shortlist_capacity(const RouterSpec &spec) { return 2 * spec.top_k + 12; }

// An upper bound on what the templates declare.
int shared_bytes(const RouterSpec &spec, const RouteSchedule &schedule) {
  const bool filters = schedule.buckets > 0;
  const bool groups = drops_groups(spec);
  const bool groups_share_keys =
      filters && !groups_sum_scores(spec) && !zeroes_groups(spec) && spec.select != Select::Sample;
  const bool winners_need_row =
      spec.bias != Bias::None || !is_built_in(spec.score) || zeroes_groups(spec) || spec.select != Select::TopK;
  const int rows = static_cast<int>(filters) + static_cast<int>(groups && !groups_share_keys) +
                   static_cast<int>(schedule.family == Family::Warp && winners_need_row) +
                   static_cast<int>(spec.hidden_size > 0); // a gate's logits cannot be loaded again
  const int turn = std::min(schedule.vector, 4) * schedule.lanes;
  const int row = 4 * (schedule.slots(spec.experts) * schedule.lanes + (turn < kWarpSize ? turn : 0));
  const int shortlist = 8 * shortlist_capacity(spec) + 4 * spec.top_k + 32;
  const int bins = spec.count_load && schedule.rows_per_block >= 8 ? 4 * std::min(2 * spec.experts, 1024) : 0;
  return bins +
         schedule.rows_per_block * (rows * row + (filters ? shortlist : 0) + (groups ? 5 * spec.groups + 32 : 0));
}

const char *objection_to_shape(const RouterSpec &spec, const RouteSchedule &schedule) {
  if (!is_power_of_two(schedule.lanes, kWarpSize))
    return "lanes must be 1, 2, 4, 8, 16 or 32";
  if (!is_power_of_two(schedule.rows_per_block, kMostThreads) || schedule.threads() < kWarpSize ||
      schedule.threads() > kMostThreads)
    return "a block must have 32, 64, 128, 256 or 512 threads";
  if (!is_power_of_two(schedule.vector, 16 / size_of(spec.logits_dtype)) || spec.experts % schedule.vector != 0)
    return "the vector must be a power of two that divides experts and fits 16 bytes";
  if (schedule.vector > 1 && schedule.lanes * schedule.vector > next_power_of_two(spec.experts))
    return "the vector leaves half the lanes with nothing";
  if (schedule.trigger != Trigger::First && !spec.pdl)
    return "there is no trigger without pdl";
  return nullptr;
}

const char *objection_to_selection(const RouterSpec &spec, const RouteSchedule &schedule) {
  const int slots = schedule.slots(spec.experts);
  const bool whole_warp = schedule.lanes == kWarpSize;
  if (schedule.family == Family::Warp)
    return slots > 32 ? "a lane would sort more than 32 keys" : nullptr;
  if (schedule.lanes > next_power_of_two(spec.experts))
    return "half the lanes would have nothing";
  if (slots > 64 && (!whole_warp || schedule.threads() > 256))
    return "a lane would hold more keys than it has registers for";
  if (output_columns(spec) > 16 * schedule.lanes)
    return "a lane would hold too many columns";
  if (schedule.buckets == 0)
    return runs_top_k(spec) && !whole_warp && slots * spec.top_k > 128 ? "scanning would take too many steps" : nullptr;
  if (!runs_top_k(spec))
    return "there is nothing to filter, since the ids are given";

  if (!is_power_of_two(schedule.buckets, kMostBuckets) || 2 * schedule.buckets < 3 * spec.top_k ||
      schedule.buckets > std::max(schedule.lanes, 6 * spec.top_k))
    return "the filter's buckets must be a power of two, from 1.5 to 6 times top_k or one a lane";
  if (schedule.buckets < schedule.lanes || schedule.buckets / schedule.lanes > std::min(8, slots / 2))
    return "a lane must have 1 to 8 buckets, of 2 or more keys each";
  if (shortlist_capacity(spec) > 12 * schedule.lanes)
    return "a lane would rank too many candidates";
  return nullptr;
}

// One schedule for each way to select, with everything else at its default.
std::vector<RouteSchedule> selections() {
  std::vector<RouteSchedule> all = {{.family = Family::Warp}};
  for (int lanes = 1; lanes <= kWarpSize; lanes *= 2) {
    all.push_back({.family = Family::Lanes, .lanes = lanes});
    for (int buckets = lanes; buckets <= kMostBuckets; buckets *= 2)
      all.push_back({.family = Family::Lanes, .lanes = lanes, .buckets = buckets});
  }
  return all;
}

} // namespace

std::string RouteSchedule::name() const {
  const std::string shape = cat("-rows", rows_per_block, "-vec", vector);
  const char *ending = trigger == Trigger::First ? "" : "-late";
  if (family == Family::Warp)
    return cat("warp", shape, ending);
  return cat("lanes", lanes, shape, buckets > 0 ? cat("-filter", buckets) : "-scan", ending);
}

std::optional<RouteSchedule> RouteSchedule::parse(std::string_view name) {
  return if_named(RouteSchedule{.family = name.starts_with("lanes") ? Family::Lanes : Family::Warp,
                                .lanes = number_after(name, "lanes", kWarpSize),
                                .rows_per_block = number_after(name, "rows"),
                                .vector = number_after(name, "vec"),
                                .buckets = number_after(name, "filter"),
                                .trigger = name.ends_with("-late") ? Trigger::AfterSelection : Trigger::First},
                  name);
}

const char *objection(const RouterSpec &spec, const RouteSchedule &schedule, int reserved_bytes) {
  if (const char *reason = objection_to_shape(spec, schedule))
    return reason;
  if (const char *reason = objection_to_selection(spec, schedule))
    return reason;
  return shared_bytes(spec, schedule) + reserved_bytes > kMostSharedBytes
             ? "a block would need over 48 KiB of shared memory"
             : nullptr;
}

std::vector<RouteSchedule> route_schedules(const RouterSpec &spec) {
  std::vector<RouteSchedule> legal;
  for (RouteSchedule schedule : selections()) {
    for (int threads = kWarpSize; threads <= kMostThreads; threads *= 2) {
      schedule.rows_per_block = threads / schedule.lanes;
      for (schedule.vector = 1; schedule.vector <= kMostVector; schedule.vector *= 2) {
        for (const Trigger trigger : {Trigger::First, Trigger::AfterSelection}) {
          schedule.trigger = trigger;
          if (objection(spec, schedule) == nullptr)
            legal.push_back(schedule);
        }
      }
    }
  }
  return legal;
}

} // namespace moegen
