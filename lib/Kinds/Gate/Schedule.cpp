#include "Kinds/Gate/Schedule.h"

#include "Support/Text.h"

namespace moegen {
namespace {

constexpr int kAddingThreads = 128;

bool uses_tensor_cores(const GateSpec &spec) { return gate_dtype(spec) != DType::F32; }

} // namespace

double gate_penalty(const GateSpec &spec, const GateSchedule &schedule, std::int64_t rows, bool alone) {
  const int typical = static_cast<int>(std::min(rows, kMostGateRows));
  const int parts = schedule.parts(spec);
  const double blocks = ceil_div(spec.experts, schedule.experts) * parts * ceil_div(typical, schedule.rows);
  GateSchedule ideal = {typical <= 4 ? 16 : 32, std::clamp(typical, 8, 32)};
  if (!uses_tensor_cores(spec))
    ideal = {8, std::clamp(typical / 4, 1, 4)};
  ideal.late =
      !alone && spec.constant_tables && typical <= 4 && std::int64_t{spec.experts} * spec.hidden_size >= 1 << 20;
  // With no router to add them, parts cost a launch, which only a large product is worth.
  const bool wants_one_part = alone && (typical <= 16 || gate_slices(spec) <= 16);
  const double sharing = wants_one_part ? 1.5 * static_cast<double>(parts > 1)
                                        : 0.5 * doublings(schedule.warps, uses_tensor_cores(spec) ? 8 : 4);
  // Blocks should not have to share a multiprocessor, and every part is more for the next kernel to load.
  return doublings(blocks, uses_tensor_cores(spec) ? 64 : 96) + 0.6 * doublings(parts, 1) + sharing +
         (schedule.rows > ideal.rows ? 2 : 0.4) * doublings(schedule.rows, ideal.rows) +
         0.4 * doublings(schedule.experts, ideal.experts) + (schedule.late == ideal.late ? 0 : 0.2);
}

int gate_slices(const GateSpec &spec) {
  return ceil_div(spec.hidden_size, 128 * std::max(ceil_div(spec.hidden_size, 8192), 1));
}

const Space &GateSchedule::space() {
  static const Space space = {
      "gate",
      {{"experts", {8, 16, 32}}, {"rows", {1, 2, 4, 8, 16, 32}}, {"warps", {1, 2, 4, 8, 16, 32}}, late_trigger()}};
  return space;
}

const char *gate_objection(const GateSpec &spec, const GateSchedule &schedule) {
  if (uses_tensor_cores(spec) && schedule.rows < 8)
    return "a gate's block must take 8, 16 or 32 rows";
  if (!uses_tensor_cores(spec) && (schedule.experts != 8 || schedule.rows > 8))
    return "an f32 gate's block must take 8 experts, and 1, 2, 4 or 8 rows";
  if (schedule.warps > next_power_of_two(gate_slices(spec)))
    return "half of a gate's warps must have a slice";
  if (std::max(schedule.experts, schedule.rows) == 32 && schedule.warps > 8)
    return "more than 8 warps would not have the registers for 32 experts or rows";
  return schedule.parts(spec) > kMostGateParts ? "a logit would be in more than 16 parts" : nullptr;
}

std::vector<Launch> gate_launches(const GateSpec &spec, const GateSchedule &schedule, bool alone) {
  const auto launch = [&](std::string_view task, int threads, const Extent &blocks) {
    return Launch{.spec = Spec(spec)->of_kernels(),
                  .schedule = Schedule::of(schedule),
                  .task = task,
                  .name = cat("moe_", task, "_e", spec.experts, "_h", spec.hidden_size),
                  .purpose = task == kProjectPartsTask ? "the parts of the gate's logits" : "the gate's logits",
                  .threads = threads,
                  .blocks = blocks};
  };
  const int parts = schedule.parts(spec);
  const bool direct = alone && parts == 1;
  const Extent tiles = ceil_div(Extent::rows(), schedule.rows) * ceil_div(spec.experts, schedule.experts);
  std::vector<Launch> launches = {
      launch(direct ? kProjectTask : kProjectPartsTask, schedule.warps * kWarpSize, tiles * parts)};
  if (alone && !direct)
    launches.push_back(launch(kAddPartsTask, kAddingThreads, ceil_div(Extent::rows() * spec.experts, kAddingThreads)));
  return launches;
}

std::vector<const Space *> GateDefinition::spaces() const { return {&GateSchedule::space()}; }

const char *GateDefinition::objection(const Schedule &schedule, const Target & /*target*/) const {
  const auto chosen = schedule.get<GateSchedule>();
  return chosen ? gate_objection(spec(), *chosen) : nullptr;
}

double GateDefinition::penalty(const Part &part, std::int64_t rows, const Target & /*target*/) const {
  return gate_penalty(spec(), part.as<GateSchedule>(), rows, /*alone=*/true);
}

std::vector<Launch> GateDefinition::launches(const Schedule &schedule, std::int64_t rows,
                                             const Target & /*target*/) const {
  return rows == 0 ? std::vector<Launch>()
                   : gate_launches(spec(), schedule.get<GateSchedule>().value(), /*alone=*/true);
}

} // namespace moegen
