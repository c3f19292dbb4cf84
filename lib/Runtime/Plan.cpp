#include "Runtime/Plan.h"

#include <algorithm>

#include "Compiler/Compiler.h"
#include "Runtime/CheckArguments.h"
#include "Support/Errors.h"
#include "Support/Figures.h"
#include "Support/Parallel.h"

namespace moegen {

Plan::Plan(Spec spec, const Loader &load, const Target &target, const PerBucket<Schedule> &schedules,
           const std::vector<std::int64_t> &only_rows)
    : spec_(std::move(spec)), signature_(spec_->signature()) {
  const auto launches_for = [&](const RowSpan &span) {
    return launches_of(spec_, schedules[bucket_of(span.most)], span.most, target);
  };
  std::vector<Launch> distinct;
  for (std::size_t bucket = 0; bucket < schedules.size(); ++bucket) {
    for (const RowSpan &span : spans_of(spec_, schedules[bucket], bucket)) {
      if (!only_rows.empty() && std::ranges::none_of(only_rows, [&](std::int64_t rows) { return span.holds(rows); }))
        continue;
      sequences_.push_back({span});
      for (const Launch &launch : launches_for(span))
        if (std::ranges::count(distinct, launch) == 0)
          distinct.push_back(launch);
    }
  }
  std::vector<Step> steps(distinct.size());
  parallel_for(distinct.size(), [&](std::size_t i) { steps[i] = prepare(distinct[i], load); });
  for (Sequence &sequence : sequences_) {
    for (const Launch &launch : launches_for(sequence.rows)) {
      const Step &step = sequence.steps.emplace_back(steps[std::ranges::find(distinct, launch) - distinct.begin()]);
      sequence.uses_workspace |= std::ranges::count(step.slots, signature_.workspace_slot()) > 0;
    }
  }
}

Plan::Plan(Spec spec, const Device &device, const PerBucket<Schedule> &schedules,
           const std::vector<std::int64_t> &only_rows)
    : Plan(
          std::move(spec), [&](const Kernel &kernel) { return device.load(kernel); }, device.target(), schedules,
          only_rows) {}

Plan::Plan(Spec spec, const Device &device, const Schedule &schedule, const std::vector<std::int64_t> &only_rows)
    : Plan(std::move(spec), device, in_every_bucket(schedule), only_rows) {}

Plan::Step Plan::prepare(const Launch &launch, const Loader &load) const {
  const Kernel kernel = generate_kernel(launch);
  Step step = {load(kernel), signature_.placed(launch.blocks), {}};
  for (const std::string &name : kernel.parameters)
    step.slots.push_back(signature_.at(name).slot);
  return step;
}

std::size_t Plan::workspace_bytes(std::int64_t max_rows) const {
  check_range("max_rows", max_rows, 0, kMostRows);
  return signature_.workspace_bytes(max_rows);
}

bool Plan::uses_workspace(std::int64_t rows) const {
  return std::ranges::any_of(sequences_,
                             [&](const Sequence &one) { return one.uses_workspace && one.rows.holds(rows); });
}

void Plan::launch(Frame &frame, void *stream, bool needs_workspace) const {
  if (!signature_.has_work(frame))
    return;
  signature_.complete(frame);
  check_arguments(signature_, frame, needs_workspace);
  const auto sequence =
      std::ranges::find_if(sequences_, [&](const Sequence &one) { return one.rows.holds(frame.rows()); });
  if (sequence == sequences_.end())
    fail(ErrorKind::Internal, "no kernel was prepared for ", counted(frame.rows(), "row"));
  for (const Step &step : sequence->steps) {
    std::array<void *, kMostArguments> parameters;
    std::ranges::transform(step.slots, parameters.begin(), [&](std::size_t slot) { return &frame[slot]; });
    step.kernel->launch(static_cast<unsigned>(step.blocks.in(frame)), parameters.data(), stream);
  }
}

} // namespace moegen
