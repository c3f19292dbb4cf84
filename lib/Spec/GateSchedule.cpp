#include "Spec/GateSchedule.h"

namespace moegen {
namespace {

bool uses_tensor_cores(const GateSpec &spec) { return gate_dtype(spec) != DType::F32; }

double penalty(const GateSpec &spec, const GateSchedule &schedule, std::int64_t rows, bool alone) {
  const int typical = static_cast<int>(std::min(rows, kMostGateRows));
  const int parts = schedule.parts(spec);
  const double blocks = ceil_div(spec.experts, schedule.experts) * parts * ceil_div(typical, schedule.rows);
  const int best_rows = uses_tensor_cores(spec) ? std::clamp(typical, 8, 16) : std::clamp(typical / 4, 4, 8);
  // Blocks should fill the GPU once, and every part is more for the next kernel to load.
  return 2 * doublings(schedule.rows, best_rows) + doublings(blocks, 128) + 0.6 * doublings(parts, 1) +
         0.1 * doublings(schedule.experts, 16) + (alone && parts > 1 ? 2 : 0);
}

} // namespace

int gate_slices(const GateSpec &spec) { return ceil_div(spec.hidden_size, 128 * ceil_div(spec.hidden_size, 8192)); }

std::string GateSchedule::name() const { return cat("gate-experts", experts, "-rows", rows, "-warps", warps); }

std::optional<GateSchedule> GateSchedule::parse(std::string_view name) {
  return if_named(GateSchedule{number_after(name, "experts"), number_after(name, "rows"), number_after(name, "warps")},
                  name);
}

const char *objection(const GateSpec &spec, const GateSchedule &schedule) {
  if (uses_tensor_cores(spec) &&
      ((schedule.experts != 8 && schedule.experts != 16) || (schedule.rows != 8 && schedule.rows != 16)))
    return "a gate's block must take 8 or 16 experts, and 8 or 16 rows";
  if (!uses_tensor_cores(spec) && (schedule.experts != 8 || !is_power_of_two(schedule.rows, 8)))
    return "an f32 gate's block must take 8 experts, and 1, 2, 4 or 8 rows";
  if (!is_power_of_two(schedule.warps, std::min(32, next_power_of_two(gate_slices(spec)))))
    return "a gate's warps must be a power of two up to 32, and half of them must have a slice";
  return schedule.parts(spec) > kMostGateParts ? "a logit would be in more than 16 parts" : nullptr;
}

std::vector<GateSchedule> gates_by_promise(const GateSpec &spec, std::int64_t rows, bool alone) {
  std::vector<GateSchedule> legal;
  for (const int experts : {16, 8})
    for (const int rows_each : {1, 2, 4, 8, 16})
      for (const int warps : {1, 2, 4, 8, 16, 32})
        if (objection(spec, {experts, rows_each, warps}) == nullptr)
          legal.push_back({experts, rows_each, warps});
  return by_penalty(std::move(legal),
                    [&](const GateSchedule &schedule) { return penalty(spec, schedule, rows, alone); });
}

} // namespace moegen
