// A spec that is prepared on any kind of device: for each span of row counts, the kernels to launch in turn.
#pragma once

#include <functional>
#include <memory>
#include <vector>

#include "Kernel/Launch.h"
#include "Runtime/Device.h"

namespace moegen {

class Plan {
public:
  using Loader = std::function<std::shared_ptr<const LoadedKernel>(const Kernel &)>;

  // The schedules must be legal for the spec. With `only_rows`, other row counts may be left unprepared.
  Plan(Spec spec, const Loader &load, const Target &target, const PerBucket<Schedule> &schedules,
       const std::vector<std::int64_t> &only_rows = {});
  Plan(Spec spec, const Device &device, const PerBucket<Schedule> &schedules,
       const std::vector<std::int64_t> &only_rows = {});
  Plan(Spec spec, const Device &device, const Schedule &schedule, const std::vector<std::int64_t> &only_rows = {});

  [[nodiscard]] const Spec &spec() const { return spec_; }
  [[nodiscard]] const Signature &signature() const { return signature_; }
  // Enough for any launch of up to `max_rows` rows.
  [[nodiscard]] std::size_t workspace_bytes(std::int64_t max_rows) const;

  // Whether this plan's kernels touch it. A public face asks for it anyway, since another schedule's might.
  [[nodiscard]] bool uses_workspace(std::int64_t rows) const;

  // It takes no lock and allocates nothing. The sizes that were left 0 are filled in.
  void launch(Frame &frame, void *stream, bool needs_workspace = true) const;
  void launch(const Frame &frame, void *stream) const {
    Frame own = frame;
    launch(own, stream);
  }

private:
  struct Step {
    std::shared_ptr<const LoadedKernel> kernel;
    Extent blocks = 0;
    std::vector<std::size_t> slots; // of its parameters
  };

  struct Sequence {
    RowSpan rows;
    std::vector<Step> steps = {};
    bool uses_workspace = false;
  };

  [[nodiscard]] Step prepare(const Launch &launch, const Loader &load) const;

  Spec spec_;
  Signature signature_;
  std::vector<Sequence> sequences_;
};

} // namespace moegen
