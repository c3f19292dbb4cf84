#include "Kinds/Activation/Schedule.h"

#include "Kernel/Launch.h"
#include "Kinds/Activation/Spec.h"
#include "Support/Text.h"

namespace moegen {
namespace {

// The groups of warps that take turns at the rows.
Extent crews(const ActivationDefinition &activation, const Schedule &schedule) {
  const ActivationSpec &spec = activation.spec();
  const RowSchedule row = schedule.get<RowSchedule>().value();
  const int most = schedule.get<GridSchedule>().value().warps / row.warps(spec.width);
  if (spec.padding == Padding::Masked)
    return min(ceil_div(Extent::rows(), spec.experts), ceil_div(most, spec.experts)) * spec.experts;
  // Experts start at multiples of a power of two. An odd step keeps their first rows from falling to the same blocks.
  const int packed = row.rows_in_block(activation.work());
  return min(Extent::rows(), std::int64_t{(most / packed) | 1} * packed);
}

} // namespace

const Space &GridSchedule::space() {
  static const Space space = {"grid", {{"warps", {4096, 8192, 32768, 131072, 524288}}}};
  return space;
}

const Space &ActivationSchedule::space() {
  static const Space space = {"act",
                              {{"threads", {128, 256, 512}},
                               {"vec", {1, 2, 4, 8}},
                               {"unroll", {1, 2, 4}},
                               {"blocks", {1024, 2048, 4096, 8192, 16384}}}};
  return space;
}

std::vector<const Space *> ActivationDefinition::spaces() const {
  if (goes_by_rows())
    return {&RowSchedule::space(), &GridSchedule::space()};
  return {&ActivationSchedule::space()};
}

const char *ActivationDefinition::objection(const Schedule &schedule, const Target &target) const {
  if (goes_by_rows())
    return row_objection(work(), schedule, target);
  const auto chosen = schedule.get<ActivationSchedule>();
  if (!chosen)
    return nullptr;
  if (chosen->vector * size_of(spec().dtype) > 16 || spec().width % chosen->vector != 0)
    return "the vector must divide width and fit 16 bytes";
  // Each thread has to read valid_rows before it can leave.
  return chosen->blocks * chosen->threads > 1 << 21 ? "over 2^21 threads would make skipped rows dear" : nullptr;
}

double ActivationDefinition::penalty(const Part &part, std::int64_t rows, const Target & /*target*/) const {
  if (part.space == &RowSchedule::space())
    return row_penalty(work(), part.as<RowSchedule>(), rows);
  // Where most rows may be padding, a crew that finds none of its own is dear.
  if (part.space == &GridSchedule::space())
    return doublings(part.as<GridSchedule>().warps, spec().padding == Padding::None || rows > 32768 ? 32768 : 8192);
  const auto schedule = part.as<ActivationSchedule>();
  // A few outputs are soonest done by many threads; many need wide loads in flight.
  const std::int64_t outputs = rows * spec().width;
  const int widest = 16 / size_of(spec().dtype);
  ActivationSchedule ideal = {512, widest, 2, 4096};
  if (outputs <= 1 << 21)
    ideal = outputs <= 1 << 15 ? ActivationSchedule{128, 1, 1, 4096} : ActivationSchedule{256, widest / 2, 1, 4096};
  return 2 * doublings(schedule.vector, ideal.vector) + doublings(schedule.threads, ideal.threads) +
         doublings(schedule.unroll * schedule.vector, ideal.unroll * ideal.vector) +
         doublings(schedule.blocks, ideal.blocks);
}

std::vector<Launch> ActivationDefinition::launches(const Schedule &schedule, std::int64_t rows,
                                                   const Target & /*target*/) const {
  if (rows == 0)
    return {};
  Launch launch = {.spec = of_kernels(),
                   .schedule = schedule,
                   .task = "activate",
                   .name = cat("moe_", name_of(spec().formula), "_d", spec().width),
                   .purpose = cat(name_of(spec().formula), " of the valid rows")};
  if (goes_by_rows())
    return {over_rows(work(), launch, crews(*this, schedule))};
  const ActivationSchedule chosen = schedule.get<ActivationSchedule>().value();
  const Extent vectors = Extent::rows() * (spec().width / chosen.vector);
  launch.threads = chosen.threads;
  launch.blocks = min(ceil_div(vectors, std::int64_t{chosen.threads} * chosen.unroll), chosen.blocks);
  return {launch};
}

} // namespace moegen
