#include "Kinds/Gate/Schedule.h"

#include "Kinds/Gate/Order.h"
#include "Support/Text.h"

namespace moegen {
namespace {

constexpr int kAddingThreads = 128;
constexpr int kMostStages = 12;
// The stages' alignment, and as much again for their barriers.
constexpr int kRingAlignment = 1024;

std::string spelling_of(const Part &part) {
  const auto [experts, rows, warps, late, whole, fused, portable] = part.as<GateSchedule>();
  return cat(warps > 0 ? "gate" : "tiles", "-experts", experts, "-rows", rows, warps > 0 ? cat("-warps", warps) : "",
             late ? "-late" : "", whole ? "-whole" : "", fused ? "-fused" : "", portable ? "-portable" : "");
}

bool is_of_one_family(const Part &part) {
  const auto schedule = part.as<GateSchedule>();
  if (schedule.is_tiled())
    return schedule.experts >= 64 && schedule.rows >= 16 && !(schedule.whole && schedule.fused);
  return schedule.experts <= 32 && schedule.rows <= 32 && !schedule.whole && !schedule.portable;
}

int stage_bytes(const GateSpec &spec, const GateSchedule &schedule) {
  return 2 * kTileSlice * (std::min(weight_terms(spec), 2) * schedule.experts + hidden_terms(spec) * schedule.rows);
}

// With the sums of one slice, and with those of earlier parts if it adds them up. They are in a thread's registers.
bool sums_fit(const GateSpec &spec, const GateSchedule &schedule, bool adds_parts) {
  const int bands = ceil_div(schedule.experts, 128);
  const bool splits_weights = gate_dtype(spec) == DType::F32;
  const int held = ((adds_parts ? 2 : 1) * bands + 1) * schedule.rows / 2 + (splits_weights ? 48 : 0);
  // Loading threads that split operands have no registers to lend.
  const bool can_lend = hidden_terms(spec) == 1 && (splits_weights || weight_terms(spec) == 1);
  return held <= (can_lend || schedule.experts == 64 ? 192 : 128);
}

// Or 0, if the tile and two stages do not fit.
int tile_shared_bytes(const GateSpec &spec, const GateSchedule &schedule, int slices, int room) {
  room -= 2 * kRingAlignment;
  const int stages = std::min({room / stage_bytes(spec, schedule), slices, kMostStages});
  const int bytes = std::max(stages * stage_bytes(spec, schedule), 4 * schedule.rows * (schedule.experts + 4));
  return stages < std::min(slices, 2) || bytes > room ? 0 : bytes + kRingAlignment;
}

const char *objection_to_tiles(const GateSpec &spec, const GateSchedule &schedule, const Target &target) {
  if (schedule.experts > 64 && schedule.experts - std::min(schedule.experts / 2, 128) >= spec.experts)
    return "a smaller tile holds all the experts";
  if (schedule.fused && schedule.experts < spec.experts)
    return "a fused tile must hold all the experts";
  if (!sums_fit(spec, schedule, spec.batch_invariant))
    return "a tile's sums would not fit the registers";
  return tile_shared_bytes(spec, schedule, 2, target.most_shared_bytes()) == 0
             ? "a tile would not fit this architecture's shared memory"
             : nullptr;
}

const char *objection_to_slices(const GateSpec &spec, const GateSchedule &schedule, GateUse use) {
  const bool folds = use == GateUse::RoutedWithFoldedNorm;
  const int weight_bytes = schedule.experts * size_of(gate_dtype(spec));
  const int hidden_bytes = std::max(schedule.rows, 8) * size_of(spec.hidden_dtype) * (folds ? 2 : 1);
  if (schedule.warps > next_power_of_two(warp_slices(spec)) && (!folds || schedule.warps > 4))
    return "half of a gate's warps must have a slice";
  if (std::max(weight_bytes, hidden_bytes) > (schedule.warps > 8 ? 32 : 64))
    return "a gate's warps would not have the registers for so many experts or rows";
  if (folds && (schedule.warps < 4 || schedule.warps > 16 || 2048 * schedule.warps < spec.hidden_size))
    return "a folded norm needs 4 to 16 warps, with at most 2048 columns for each";
  return ceil_div(warp_slices(spec), schedule.warps) > kMostGateParts ? "a logit would be in more than 16 parts"
                                                                      : nullptr;
}

GateSchedule usual_schedule(const GateSpec &spec, std::int64_t rows, GateUse use, const Target &target) {
  static const std::vector<Part> parts = GateSchedule::space().parts();
  std::pair<double, Part> best = {HUGE_VAL, {}};
  for (const Part &part : parts)
    if (const auto one = part.as<GateSchedule>();
        one.is_tiled() == takes_tiles(spec, rows) && !one.late && gate_objection(spec, one, use, target) == nullptr)
      best = std::min(best, {gate_penalty(spec, one, rows, use, target), part});
  return best.second.as<GateSchedule>();
}

} // namespace

const Space &GateSchedule::space() {
  static const Space space = {.prefix = "gate",
                              .knobs = {{"experts", {8, 16, 32, 64, 128, 256, 384, 512}},
                                        {"rows", {1, 2, 4, 8, 16, 32, 64, 128}},
                                        {"warps", {0, 1, 2, 4, 8, 16, 32}},
                                        late_trigger(),
                                        {"whole"},
                                        {"fused"},
                                        {"portable"}},
                              .print = spelling_of,
                              .admits = is_of_one_family};
  return space;
}

const char *gate_objection(const GateSpec &spec, const GateSchedule &schedule, GateUse use, const Target &target) {
  if (!is_of_one_family(Part::of(schedule)))
    return "slices take up to 32 experts and rows, and tiles at least 64 experts and 16 rows";
  if (schedule.fused && use == GateUse::Alone)
    return "there is no router to fuse the gate with";
  return schedule.is_tiled() ? objection_to_tiles(spec, schedule, target) : objection_to_slices(spec, schedule, use);
}

GateSchedule gate_schedule_at(const GateSpec &spec, GateSchedule schedule, std::int64_t rows, GateUse use,
                              const Target &target) {
  if (schedule.is_tiled() != takes_tiles(spec, rows))
    schedule = usual_schedule(spec, kBuckets[bucket_of(rows)].typical_rows, use, target);
  if (!schedule.is_tiled()) {
    schedule.fused |= use == GateUse::RoutedWithFoldedNorm;
    return schedule;
  }
  if (!may_split(spec, rows))
    schedule.whole = !schedule.fused;
  else if (!sums_fit(spec, schedule, /*adds_parts=*/true))
    schedule.whole = schedule.fused = false;
  return schedule;
}

int stored_parts(const GateSpec &spec, const GateSchedule &schedule, std::int64_t rows) {
  if (!schedule.is_tiled())
    return ceil_div(warp_slices(spec), schedule.warps);
  return schedule.whole || schedule.fused ? 1 : tile_parts(spec, rows);
}

std::optional<Launch> product_launch(const GateSpec &spec, const GateSchedule &schedule, std::int64_t rows, GateUse use,
                                     const Target &target, int reserved_bytes) {
  const int parts = stored_parts(spec, schedule, rows);
  const std::string_view task = use == GateUse::Alone && parts == 1 ? kProjectTask : kProjectPartsTask;
  Launch launch = {.spec = Spec(spec)->of_kernels(),
                   .schedule = Schedule::of(schedule),
                   .task = task,
                   .name = cat("moe_", task, "_e", spec.experts, "_h", spec.hidden_size),
                   .purpose = task == kProjectTask ? "the gate's logits" : "the parts of the gate's logits",
                   .threads = schedule.threads(),
                   .blocks =
                       ceil_div(Extent::rows(), schedule.rows) * (ceil_div(spec.experts, schedule.experts) * parts),
                   .most_rows = most_rows_alike(spec, rows, /*splits=*/parts > 1)};
  if (!schedule.is_tiled())
    return launch;
  const int slices = parts > 1 ? part_slices(spec, rows) : tile_slices(spec);
  launch.shared_bytes = tile_shared_bytes(spec, schedule, slices, target.most_shared_bytes() - reserved_bytes);
  return launch.shared_bytes > 0 ? std::optional(launch) : std::nullopt;
}

int slices_shared_bytes(const GateSchedule &schedule) {
  return 4 * schedule.warps * std::max(schedule.rows, 8) * (schedule.experts + 4);
}

int ring_stages(const GateSpec &spec, const Launch &launch) {
  const int bytes = stage_bytes(spec, launch.schedule.get<GateSchedule>().value());
  return std::min((launch.shared_bytes - kRingAlignment) / bytes, kMostStages);
}

int added_rows(const GateSpec &spec) { return std::max(2 * kAddingThreads / parts_pitch(spec), 1); }

std::vector<const Space *> GateDefinition::spaces() const { return {&GateSchedule::space()}; }

const char *GateDefinition::objection(const Schedule &schedule, const Target &target) const {
  const auto chosen = schedule.get<GateSchedule>();
  return chosen ? gate_objection(spec(), *chosen, GateUse::Alone, target) : nullptr;
}

double GateDefinition::penalty(const Part &part, std::int64_t rows, const Target &target) const {
  return gate_penalty(spec(), part.as<GateSchedule>(), rows, GateUse::Alone, target);
}

std::vector<Launch> GateDefinition::launches(const Schedule &schedule, std::int64_t rows, const Target &target) const {
  if (rows == 0)
    return {};
  const GateSchedule chosen =
      gate_schedule_at(spec(), schedule.get<GateSchedule>().value(), rows, GateUse::Alone, target);
  const Launch product = product_launch(spec(), chosen, rows, GateUse::Alone, target).value();
  if (product.task == kProjectTask)
    return {product};
  return {product,
          {.spec = product.spec,
           .schedule = product.schedule,
           .task = kAddPartsTask,
           .name = cat("moe_", kAddPartsTask, "_e", spec().experts, "_h", spec().hidden_size),
           .purpose = "the gate's logits",
           .threads = kAddingThreads,
           .blocks = ceil_div(Extent::rows(), added_rows(spec())),
           .most_rows = product.most_rows}};
}

std::set<std::int64_t> GateDefinition::switching_rows(const Schedule & /*schedule*/) const { return {kFewGateRows}; }

std::size_t GateDefinition::most_timed(const Space & /*space*/, std::int64_t rows) const {
  return takes_tiles(spec(), rows) ? kMostTimed / 4 : kMostTimed;
}

} // namespace moegen
