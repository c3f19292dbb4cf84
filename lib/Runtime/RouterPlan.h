#pragma once

#include "Runtime/Plan.h"
#include "Spec/Schedule.h"

namespace moegen {

// A router, prepared on any kind of device.
class RouterPlan {
public:
  // The schedules must be legal for the spec.
  RouterPlan(const RouterSpec &spec, const Device &device, const PerBucket<Schedule> &schedules);
  RouterPlan(const RouterSpec &spec, const Device &device, const Schedule &schedule);
  // One kernel that the caller has loaded, for every row count.
  RouterPlan(const RouterSpec &spec, const Kernel &kernel, std::shared_ptr<const LoadedKernel> loaded);

  [[nodiscard]] const RouterSpec &spec() const { return spec_; }
  [[nodiscard]] std::size_t workspace_bytes(std::int64_t max_rows) const;
  void launch(const RouteArgs &args, void *stream) const;

private:
  RouterSpec spec_;
  std::vector<Argument> arguments_;
  Plan plan_;
};

} // namespace moegen
