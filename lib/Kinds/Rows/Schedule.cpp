#include "Kinds/Rows/Schedule.h"

#include "Support/Errors.h"

namespace moegen {
namespace {

constexpr int kLargestCluster = 8;
constexpr int kNormVector = 8;
// About the threads that a large GPU runs at once.
constexpr std::int64_t kManyThreads = 1 << 18;

} // namespace

const Space &RowSchedule::space() {
  static const Space space = {.prefix = "row",
                              .knobs = {{"threads", {32, 64, 128, 256, 512, 1024}},
                                        {"vec", {4, 8, 16}},
                                        {"unroll", {1, 2, 4}},
                                        {.word = "spread", .needs_pdl = true},
                                        late_trigger(),
                                        {.word = "last", .needs_pdl = true}},
                              .admits = [](const Part &part) {
                                const auto row = part.as<RowSchedule>();
                                return int{row.spread} + int{row.late} + int{row.last} <= 1;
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
  if (chosen->threads > kWarpSize && chosen->threads / 2 >= chosen->warps(work.width) * kWarpSize)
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
  // Few rows are soonest done by many multiprocessors. Many need wide accesses, and several in flight.
  const bool is_many = rows * work.width / 8 > kManyThreads;
  const int unroll = is_many && work.rows_read <= 2 ? 2 : 1;
  const double threads = doublings(schedule.block_threads(work.width), 128);
  // A cluster pays only where one multiprocessor would take long to load the row.
  const bool is_light = work.width * work.rows_read <= 1 << 14;
  const bool needless_cluster = work.has_norm && is_light && schedule.parts(work.width) > 1;
  return 4 * doublings(schedule.vector, 8) + 2 * doublings(schedule.unroll, unroll) + threads / 2 +
         (needless_cluster ? 4 : 0) + (schedule.spread == is_many ? 0.1 : 0) +
         (schedule.late || schedule.last ? 0.2 : 0);
}

Launch over_rows(const RowWork &work, Launch launch, const Extent &rows) {
  const RowSchedule schedule = launch.schedule.get<RowSchedule>().value();
  launch.threads = schedule.block_threads(work.width);
  launch.blocks = rows * schedule.parts(work.width);
  launch.cluster_blocks = work.has_norm ? schedule.parts(work.width) : 1;
  launch.spreads = schedule.spread;
  return launch;
}

} // namespace moegen
