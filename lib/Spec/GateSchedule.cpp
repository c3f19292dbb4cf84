#include "Spec/GateSchedule.h"

namespace moegen {
namespace {

bool uses_tensor_cores(const GateSpec &spec) { return gate_dtype(spec) != DType::F32; }

double penalty(const GateSpec &spec, const GateSchedule &schedule, std::int64_t rows, bool alone) {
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

} // namespace

int gate_slices(const GateSpec &spec) { return ceil_div(spec.hidden_size, 128 * ceil_div(spec.hidden_size, 8192)); }

std::string GateSchedule::name() const {
  return cat("gate-experts", experts, "-rows", rows, "-warps", warps, late ? "-late" : "");
}

std::optional<GateSchedule> GateSchedule::parse(std::string_view name) {
  return if_named(GateSchedule{number_after(name, "experts"), number_after(name, "rows"), number_after(name, "warps"),
                               name.ends_with("-late")},
                  name);
}

const char *objection(const GateSpec &spec, const GateSchedule &schedule) {
  const auto is_tile = [](int size) { return size >= 8 && is_power_of_two(size, 32); };
  if (uses_tensor_cores(spec) && (!is_tile(schedule.experts) || !is_tile(schedule.rows)))
    return "a gate's block must take 8, 16 or 32 experts, and 8, 16 or 32 rows";
  if (!uses_tensor_cores(spec) && (schedule.experts != 8 || !is_power_of_two(schedule.rows, 8)))
    return "an f32 gate's block must take 8 experts, and 1, 2, 4 or 8 rows";
  if (!is_power_of_two(schedule.warps, std::min(32, next_power_of_two(gate_slices(spec)))))
    return "a gate's warps must be a power of two up to 32, and half of them must have a slice";
  if (std::max(schedule.experts, schedule.rows) == 32 && schedule.warps > 8)
    return "more than 8 warps would not have the registers for 32 experts or rows";
  if (schedule.late && !spec.pdl)
    return "there is no trigger without pdl";
  return schedule.parts(spec) > kMostGateParts ? "a logit would be in more than 16 parts" : nullptr;
}

std::vector<GateSchedule> gates_by_promise(const GateSpec &spec, std::int64_t rows, bool alone) {
  std::vector<GateSchedule> legal;
  for (const int experts : {8, 16, 32})
    for (const int rows_each : {1, 2, 4, 8, 16, 32})
      for (const int warps : {1, 2, 4, 8, 16, 32})
        for (const bool late : {false, true})
          if (const GateSchedule schedule = {experts, rows_each, warps, late}; objection(spec, schedule) == nullptr)
            legal.push_back(schedule);
  return by_penalty(std::move(legal),
                    [&](const GateSchedule &schedule) { return penalty(spec, schedule, rows, alone); });
}

} // namespace moegen
