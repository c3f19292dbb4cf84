#include "Kinds/Rows/Schedule.h"

#include "Support/Errors.h"

namespace moegen {
namespace {

constexpr int kLargestCluster = 8;
constexpr int kNormVector = 8;

// A few elements are soonest done by many threads. For many, fp8 results are best stored 16 at a time.
int ideal_vector(const RowWork &work, std::int64_t elements) {
  if (elements <= 1 << 17)
    return 4;
  const bool fills_warps = work.width % (16 * kWarpSize) == 0;
  return elements > 1 << 19 && work.quantize != Quantize::None && fills_warps ? 16 : 8;
}

// Blocks start at a limited rate, so they grow once there are enough for most multiprocessors.
int ideal_threads(const RowWork &work, std::int64_t all_threads) {
  // A cluster pays only where one multiprocessor would take long to load the row.
  if (work.has_norm && work.width * work.rows_read <= 4096)
    return 1024;
  int most = 256;
  // A norm is best in few blocks, if they have the registers for its loads.
  if (work.has_norm && work.rows_read <= 24)
    most = work.rows_read <= 2 ? 1024 : 512;
  return static_cast<int>(std::clamp<std::int64_t>(all_threads / 64, 64, most));
}

} // namespace

const Space &RowSchedule::space() {
  static const Space space = {.prefix = "row",
                              .knobs = {{"threads", {32, 64, 128, 256, 512, 1024}},
                                        {"vec", {4, 8, 16}},
                                        {"unroll", {1, 2, 4}},
                                        {.word = "spread", .needs_pdl = true},
                                        late_trigger()},
                              .admits = [](const Part &part) {
                                const auto row = part.as<RowSchedule>();
                                return !row.spread || !row.late;
                              }};
  return space;
}

void check_row_width(std::string_view field, int width) {
  check_range(field, width, 8, kWidestRow);
  if (width % 8 != 0)
    refuse(field, " must be a multiple of 8, not ", width);
}

const char *row_objection(const RowWork &work, const Schedule &schedule, const Target &target) {
  const auto chosen = schedule.get<RowSchedule>();
  if (!chosen)
    return nullptr;
  const int parts = chosen->parts(work.width);
  if (work.width % chosen->vector != 0)
    return "the vector must divide a row";
  if (work.has_norm && chosen->vector != kNormVector)
    return "a norm sums its squares in vectors of 8";
  if (chosen->vector == 16 && (work.quantize == Quantize::None || chosen->unroll > 2))
    return "vectors of 16 are for fp8 results, and a thread takes at most two";
  if (!work.packs && chosen->threads > kWarpSize && chosen->threads / 2 >= chosen->warps(work.width) * kWarpSize)
    return "half as many threads hold the row";
  if (chosen->unroll > 1 && chosen->unroll / 2 * chosen->vector * kWarpSize >= work.width)
    return "one warp holds the row with half as many vectors";
  if (parts > 1 && work.quantize == Quantize::Row)
    return "one block must hold a row that has one scale";
  if (parts > 1 && work.has_norm && (!target.has_clusters() || parts > kLargestCluster))
    return "a norm's row must fit one block, or from sm_90 on a cluster of 8";
  return nullptr;
}

double row_penalty(const RowWork &work, const RowSchedule &schedule, std::int64_t rows) {
  const std::int64_t elements = rows * work.width;
  const int vector = work.has_norm ? kNormVector : ideal_vector(work, elements);
  const int threads = schedule.block_threads(work.width) * schedule.rows_in_block(work);
  // Blocks pile up only in a grid that the GPU runs at once. Spreading does not serve clusters or large blocks.
  const bool piles = elements <= 1 << 21;
  const bool spreads = (!work.has_norm || schedule.parts(work.width) == 1) && threads <= 512;
  return 4 * doublings(schedule.vector, vector) + 2 * doublings(schedule.unroll, 1) +
         doublings(threads, ideal_threads(work, elements / vector)) +
         (schedule.spread == (piles && spreads) ? 0 : 0.1) + (schedule.late == (piles && !spreads) ? 0 : 0.1);
}

Launch over_rows(const RowWork &work, Launch launch, const Extent &rows) {
  const RowSchedule schedule = launch.schedule.get<RowSchedule>().value();
  const int packed = schedule.rows_in_block(work);
  launch.threads = schedule.block_threads(work.width) * packed;
  launch.blocks = packed > 1 ? ceil_div(rows, packed) : rows * schedule.parts(work.width);
  launch.cluster_blocks = work.has_norm ? schedule.parts(work.width) : 1;
  launch.spreads = schedule.spread;
  return launch;
}

} // namespace moegen
