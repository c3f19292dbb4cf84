// Which of a gate's schedules are likely to be fast.
#include "Kinds/Gate/Order.h"
#include "Kinds/Gate/Schedule.h"

namespace moegen {
namespace {

// Outweighs every finer consideration.
constexpr double kWrongFamily = 1000;

double slices_penalty(const GateSpec &spec, const GateSchedule &schedule, int rows, GateUse use) {
  const bool alone = use == GateUse::Alone;
  const int parts = stored_parts(spec, schedule, rows);
  const double blocks = ceil_div(spec.experts, schedule.experts) * parts * ceil_div(rows, schedule.rows);
  GateSchedule ideal = {rows <= 4 ? 16 : 32, std::clamp(rows, 8, 32)};
  ideal.experts /= splits_operands(spec) ? 2 : 1;
  // A late trigger keeps later launches from crowding this one, if the next one's blocks fit beside it.
  const bool two_fit = blocks + rows <= 66 || (schedule.experts * schedule.rows <= 128 && schedule.warps <= 8);
  ideal.late = !alone && spec.constant_tables && rows <= 16 && (two_fit || !schedule.fused);
  // With no router to add them, parts cost a launch, which only a large product is worth.
  const bool wants_one_part = alone && (rows <= 16 || warp_slices(spec) <= 16);
  const double sharing = wants_one_part ? 1.5 * static_cast<double>(parts > 1) : 0.5 * doublings(schedule.warps, 8);
  // Blocks should not have to share a multiprocessor, and every part is more for the next kernel to load.
  return doublings(blocks, 64) + 0.6 * doublings(parts, 1) + sharing +
         (schedule.rows > ideal.rows || schedule.rows < 8 ? 2 : 0.4) * doublings(schedule.rows, ideal.rows) +
         0.4 * doublings(schedule.experts, ideal.experts) + (schedule.late == ideal.late ? 0 : 0.2) +
         (schedule.fused == (!alone && rows <= 16) ? 0 : 0.5);
}

// In cycles, by a rough model of Hopper.
double tiles_time(const GateSpec &spec, const GateSchedule &schedule, std::int64_t rows, const Target &target) {
  constexpr double kBytesACycle = 50; // into one multiprocessor
  constexpr double kLaunch = 1500;
  const int multiprocessors = target.arch.major >= 9 ? 132 : 108;
  const int parts = stored_parts(spec, schedule, rows);
  const double sums = schedule.experts * schedule.rows;
  const int products = std::min(weight_terms(spec) * hidden_terms(spec), 6);
  const double bytes = kTileSlice * (std::min(schedule.experts, spec.experts) * size_of(gate_dtype(spec)) +
                                     schedule.rows * size_of(spec.hidden_dtype));
  const double latency = hidden_terms(spec) > 1 ? 500 + bytes / kBytesACycle : 0;
  const double slice = std::max({bytes / kBytesACycle, latency, products * sums / 28,
                                 (100.0 + 100 * products) * ceil_div(schedule.experts, 128)});
  const double blocks =
      std::ceil(static_cast<double>(rows) / schedule.rows) * ceil_div(spec.experts, schedule.experts) * parts;
  const double block = ceil_div(tile_slices(spec), parts) * slice + kLaunch + (schedule.fused ? 0 : sums / 12);
  return std::ceil(blocks / multiprocessors) * block + (schedule.fused ? 0 : kLaunch);
}

} // namespace

double gate_penalty(const GateSpec &spec, const GateSchedule &schedule, std::int64_t rows, GateUse use,
                    const Target &target) {
  if (schedule.is_tiled() != takes_tiles(spec, rows))
    return kWrongFamily;
  if (!schedule.is_tiled())
    return slices_penalty(spec, schedule, static_cast<int>(rows), use);
  return std::log2(tiles_time(spec, gate_schedule_at(spec, schedule, rows, use, target), rows, target)) +
         (schedule.late ? 0.15 : 0) + (schedule.whole ? 0.01 : 0) + (schedule.portable ? 2 : 0);
}

} // namespace moegen
