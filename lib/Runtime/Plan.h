// A spec that is prepared on any kind of device: for each span of row counts, the kernels to launch in turn.
#pragma once

#include <functional>
#include <memory>
#include <vector>

#include "Runtime/Device.h"
#include "Spec/Binding.h"

namespace moegen {

class Plan {
public:
  using Loader = std::function<std::shared_ptr<const LoadedKernel>(const Kernel &)>;

  // The schedules must be legal for the spec. With `only_rows`, other row counts may be left unprepared.
  Plan(AnySpec spec, const Loader &load, const PerBucket<Schedule> &schedules,
       const std::vector<std::int64_t> &only_rows = {});
  Plan(AnySpec spec, const Device &device, const PerBucket<Schedule> &schedules,
       const std::vector<std::int64_t> &only_rows = {});
  Plan(AnySpec spec, const Device &device, const Schedule &schedule, const std::vector<std::int64_t> &only_rows = {});

  [[nodiscard]] const AnySpec &spec() const { return spec_; }
  // Enough for any launch of up to `max_rows` rows.
  [[nodiscard]] std::size_t workspace_bytes(std::int64_t max_rows) const;

  void launch(BoundArgs bound, void *stream) const;
  // Any kind's public arguments.
  template <class Args = RouteArgs> void launch(const Args &args, void *stream) const {
    launch(bound_arguments(spec_, args), stream);
  }

private:
  struct Step {
    std::shared_ptr<const LoadedKernel> kernel;
    Grid grid;
    std::vector<std::size_t> offsets; // of its parameters, in BoundArgs
  };

  struct Sequence {
    RowSpan rows;
    std::vector<Step> steps = {};
  };

  static Step prepare(const Launch &launch, const Loader &load);

  AnySpec spec_;
  ArgumentsByRows arguments_;
  std::vector<Sequence> sequences_;
};

} // namespace moegen
