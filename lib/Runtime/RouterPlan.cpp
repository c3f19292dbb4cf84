#include "Runtime/RouterPlan.h"

#include <algorithm>
#include <set>

#include "Compiler/Compiler.h"
#include "Runtime/BindArguments.h"
#include "Support/Parallel.h"

namespace moegen {
namespace {

template <class T> PerBucket<T> everywhere(const T &value) {
  PerBucket<T> all;
  all.fill(value);
  return all;
}

PerBucket<Sequence> prepare(const RouterSpec &spec, const Device &device, const PerBucket<Schedule> &schedules) {
  const std::set<Schedule> unique(schedules.begin(), schedules.end());
  const std::vector<Schedule> distinct(unique.begin(), unique.end());
  PerBucket<Sequence> sequences;
  parallel_for(distinct.size(), [&](std::size_t index) {
    const Kernel kernel = generate_router(spec, distinct[index]);
    const Step step(kernel, device.load(kernel), arguments_of(spec));
    for (std::size_t bucket = 0; bucket < sequences.size(); ++bucket)
      if (schedules[bucket] == distinct[index])
        sequences[bucket].steps = {step};
  });
  return sequences;
}

} // namespace

RouterPlan::RouterPlan(const RouterSpec &spec, const Device &device, const PerBucket<Schedule> &schedules)
    : spec_(spec), arguments_(arguments_of(spec)), plan_(prepare(spec, device, schedules)) {}

RouterPlan::RouterPlan(const RouterSpec &spec, const Device &device, const Schedule &schedule)
    : RouterPlan(spec, device, everywhere(schedule)) {}

RouterPlan::RouterPlan(const RouterSpec &spec, const Kernel &kernel, std::shared_ptr<const LoadedKernel> loaded)
    : spec_(spec), arguments_(arguments_of(spec)),
      plan_(everywhere(Sequence{{Step(kernel, std::move(loaded), arguments_)}})) {}

std::size_t RouterPlan::workspace_bytes(std::int64_t max_rows) const {
  check_rows(max_rows);
  return plan_.workspace_bytes(max_rows);
}

void RouterPlan::launch(const RouteArgs &args, void *stream) const {
  BoundArgs bound = bind_arguments(spec_, arguments_, args);
  plan_.launch(args.rows, &bound, stream);
}

} // namespace moegen
