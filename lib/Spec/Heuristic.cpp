#include "Spec/Heuristic.h"

#include <algorithm>
#include <cmath>

namespace moegen {
namespace {

double doublings(double from, double to) { return std::abs(std::log2(from / to)); }

// How far a schedule is from the ideal for this many rows. Only the order matters.
double penalty(const RouterSpec &spec, const Schedule &schedule, std::int64_t rows) {
  const int slots = schedule.slots(spec.experts);
  double total = 4.0 * (slots * schedule.lanes - spec.experts) / (slots * schedule.lanes);
  total += 0.3 * doublings(schedule.vector, 8) + 0.2 * doublings(schedule.threads(), 128);
  total += schedule.trigger == (rows < 1024 ? Trigger::First : Trigger::AfterSelection) ? 0 : 1;
  if (rows <= 1024 && schedule.family == Family::Warp)
    return total - 100;
  if (schedule.family == Family::Warp)
    return total + 100;

  // Fewer lanes a row mean fewer instructions, until too few warps are left to fill the GPU.
  total += doublings(slots, rows >= 16384 ? 32 : rows >= 4096 ? 16 : 4);
  if (schedule.buckets > 0)
    return total + 0.2 * doublings(schedule.buckets, 3 * spec.top_k);
  return total + (spec.experts * spec.top_k <= 64 ? -1 : 3);
}

} // namespace

PerBucket<Schedule> heuristic_schedules(const RouterSpec &spec) {
  const std::vector<Schedule> legal = legal_schedules(spec);
  PerBucket<Schedule> chosen;
  for (std::size_t bucket = 0; bucket < kBuckets.size(); ++bucket)
    chosen[bucket] = std::ranges::min(
        legal, {}, [&](const Schedule &schedule) { return penalty(spec, schedule, kBuckets[bucket].typical_rows); });
  return chosen;
}

} // namespace moegen
