#include "Tuning/Verify.h"

#include <algorithm>

#include "Reference/Samples.h"
#include "Support/Parallel.h"
#include "Tuning/DeviceCall.h"

namespace moegen {
namespace {

void include(Verdict &total, const Verdict &part, const std::string &what) {
  if (part.fault && !total.fault)
    total.fault = what + ", " + *part.fault;
  total.rows += part.rows;
  total.near_ties += part.near_ties;
  total.weight_error = std::max(total.weight_error, part.weight_error);
}

} // namespace

std::vector<Verdict> verify_schedules(const RouterSpec &spec, const Device &device,
                                      const std::vector<Schedule> &schedules, std::int64_t rows, std::uint64_t seed) {
  std::vector<std::optional<RouterPlan>> plans(schedules.size());
  parallel_for(plans.size(), [&](std::size_t i) { plans[i].emplace(spec, device, schedules[i]); });

  std::vector<Verdict> verdicts(schedules.size());
  for (const Sample kind : {Sample::Ordinary, Sample::Hard}) {
    const Tensors inputs = sample_inputs(spec, rows, kind, seed);
    const Tensors first = run_router(plans.front().value(), device, inputs);
    const Verdict first_verdict = check_outputs(spec, inputs, first);
    parallel_for(plans.size(), [&](std::size_t i) {
      Verdict verdict = first_verdict;
      if (const Tensors outputs = i == 0 ? first : run_router(plans[i].value(), device, inputs); outputs != first) {
        verdict = check_outputs(spec, inputs, outputs);
        verdict.fault = verdict.fault.value_or("the bits differ from those of " + schedules.front().name());
      }
      include(verdicts[i], verdict, kind == Sample::Hard ? "hard rows" : "ordinary rows");
    });
  }
  return verdicts;
}

} // namespace moegen
