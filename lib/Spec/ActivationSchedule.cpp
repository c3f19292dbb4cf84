#include "Spec/ActivationSchedule.h"

#include "Spec/Names.h"

namespace moegen {
namespace {

constexpr int kFewestBlocks = 1024;
constexpr int kMostBlocks = 16384;

double penalty(const ActivationSpec &spec, const ActivationSchedule &schedule, std::int64_t rows) {
  // A few outputs are soonest done by many threads; many need wide loads in flight.
  const std::int64_t outputs = rows * spec.width;
  const int widest = 16 / size_of(spec.dtype);
  ActivationSchedule ideal = {512, widest, 2, 4096};
  if (outputs <= 1 << 21)
    ideal = outputs <= 1 << 15 ? ActivationSchedule{128, 1, 1, 4096} : ActivationSchedule{256, widest / 2, 1, 4096};
  return 2 * doublings(schedule.vector, ideal.vector) + doublings(schedule.threads, ideal.threads) +
         doublings(schedule.unroll * schedule.vector, ideal.unroll * ideal.vector) +
         doublings(schedule.blocks, ideal.blocks);
}

} // namespace

std::string ActivationSchedule::name() const {
  return cat("act-threads", threads, "-vec", vector, "-unroll", unroll, "-blocks", blocks);
}

std::optional<ActivationSchedule> ActivationSchedule::parse(std::string_view name) {
  return if_named(ActivationSchedule{number_after(name, "threads"), number_after(name, "vec"),
                                     number_after(name, "unroll"), number_after(name, "blocks")},
                  name);
}

const char *objection(const ActivationSpec &spec, const ActivationSchedule &schedule) {
  if (!is_power_of_two(schedule.threads, 512) || schedule.threads < 128)
    return "an activation's block must have 128, 256 or 512 threads";
  if (!is_power_of_two(schedule.vector, 16 / size_of(spec.dtype)) || spec.width % schedule.vector != 0)
    return "the vector must be a power of two that divides width and fits 16 bytes";
  if (!is_power_of_two(schedule.unroll, 4))
    return "unroll must be 1, 2 or 4";
  if (!is_power_of_two(schedule.blocks, kMostBlocks) || schedule.blocks < kFewestBlocks)
    return "blocks must be a power of two from 1024 to 16384";
  // Each thread has to read valid_rows before it can leave.
  return schedule.blocks * schedule.threads > 1 << 21 ? "over 2^21 threads would make skipped rows dear" : nullptr;
}

std::vector<ActivationSchedule> activations_by_promise(const ActivationSpec &spec, std::int64_t rows) {
  std::vector<ActivationSchedule> legal;
  for (const int threads : {128, 256, 512})
    for (const int vector : {1, 2, 4, 8})
      for (const int unroll : {1, 2, 4})
        for (int blocks = kFewestBlocks; blocks <= kMostBlocks; blocks *= 2)
          if (objection(spec, {threads, vector, unroll, blocks}) == nullptr)
            legal.push_back({threads, vector, unroll, blocks});
  return by_penalty(std::move(legal),
                    [&](const ActivationSchedule &schedule) { return penalty(spec, schedule, rows); });
}

} // namespace moegen
