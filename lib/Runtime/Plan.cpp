#include "Runtime/Plan.h"

#include <algorithm>

#include "Compiler/Compiler.h"
#include "Runtime/CheckArguments.h"
#include "Support/Errors.h"
#include "Support/Parallel.h"

namespace moegen {
namespace {

constexpr std::size_t kMostParameters = 64;

bool holds(const RowSpan &span, std::int64_t rows) { return span.fewest <= rows && rows <= span.most; }

bool wants_total(const AnySpec &spec, const SortOutputs &outputs) {
  const std::optional<SortSpec> sort = sort_of(spec);
  return sort && (sort->sort == Sort::Blocks ? outputs.num_tokens_post_pad : outputs.routed_rows) != nullptr;
}

} // namespace

Plan::Plan(AnySpec spec, const Loader &load, const PerBucket<Schedule> &schedules,
           const std::vector<std::int64_t> &only_rows)
    : spec_(std::move(spec)), arguments_(spec_) {
  const auto launches_for = [&](const RowSpan &span) {
    return launches_of(spec_, schedules[bucket_of(span.most)], span.most);
  };
  std::vector<Launch> distinct;
  for (std::size_t bucket = 0; bucket < schedules.size(); ++bucket) {
    for (const RowSpan &span : spans_of(spec_, schedules[bucket], bucket)) {
      if (!only_rows.empty() && std::ranges::none_of(only_rows, [&](std::int64_t rows) { return holds(span, rows); }))
        continue;
      sequences_.push_back({span});
      for (const Launch &launch : launches_for(span))
        if (std::ranges::count(distinct, launch) == 0)
          distinct.push_back(launch);
    }
  }
  std::vector<Step> steps(distinct.size());
  parallel_for(distinct.size(), [&](std::size_t i) { steps[i] = prepare(distinct[i], load); });
  for (Sequence &sequence : sequences_)
    for (const Launch &launch : launches_for(sequence.rows))
      sequence.steps.push_back(steps[std::ranges::find(distinct, launch) - distinct.begin()]);
}

Plan::Plan(AnySpec spec, const Device &device, const PerBucket<Schedule> &schedules,
           const std::vector<std::int64_t> &only_rows)
    : Plan(std::move(spec), [&](const Kernel &kernel) { return device.load(kernel); }, schedules, only_rows) {}

Plan::Plan(AnySpec spec, const Device &device, const Schedule &schedule, const std::vector<std::int64_t> &only_rows)
    : Plan(std::move(spec), device, in_every_bucket(schedule), only_rows) {}

Plan::Step Plan::prepare(const Launch &launch, const Loader &load) {
  const Kernel kernel = generate_kernel(launch);
  std::vector<Argument> arguments = arguments_of(launch.spec);
  arguments.push_back(workspace_argument(DType::I32));
  Step step = {load(kernel), kernel.grid, {}};
  for (const std::string &name : kernel.parameters) {
    const auto argument = std::ranges::find(arguments, name, &Argument::name);
    if (argument == arguments.end() || step.offsets.size() == kMostParameters)
      fail(ErrorKind::Internal, "kernel ", kernel.name, " takes ", name, ", which a launch cannot give");
    step.offsets.push_back(argument->offset);
  }
  return step;
}

std::size_t Plan::workspace_bytes(std::int64_t max_rows) const {
  check_range("max_rows", max_rows, 0, kMostRows);
  return moegen::workspace_bytes(spec_, max_rows);
}

void Plan::launch(BoundArgs bound, void *stream) const {
  const std::int64_t rows = bound.given.rows;
  if (rows == 0 && !wants_total(spec_, bound.given.sort))
    return;
  complete_sizes(spec_, arguments_.at(rows), bound);
  check_arguments(spec_, arguments_.at(rows), bound);
  const auto sequence = std::ranges::find_if(sequences_, [&](const Sequence &one) { return holds(one.rows, rows); });
  if (sequence == sequences_.end())
    fail(ErrorKind::Internal, "no kernel was prepared for ", rows, " rows");
  for (const Step &step : sequence->steps) {
    std::array<void *, kMostParameters> parameters{};
    for (std::size_t i = 0; i < step.offsets.size(); ++i)
      parameters[i] = &bound.at<char>(step.offsets[i]);
    step.kernel->launch(step.grid.blocks(rows), parameters.data(), stream);
  }
}

} // namespace moegen
