#include "Tuning/Examiner.h"

#include "Reference/Check.h"

namespace moegen {

Examiner::Examiner(AnySpec spec, const Device &device, Tensors inputs)
    : spec_(std::move(spec)), inputs_(std::move(inputs)), call_(spec_, device, inputs_) {}

std::optional<std::string> Examiner::find_fault(const Plan &plan) {
  constexpr std::int64_t kCheckedRows = 1024;
  const DeviceCall call = call_.with_private_outputs();
  plan.launch(call.bound(), nullptr);
  Tensors outputs = call.outputs();
  if (outputs == right_outputs_)
    return std::nullopt;
  if (auto fault = check_outputs(spec_, inputs_, outputs, kCheckedRows).fault)
    return fault;
  if (right_outputs_)
    return "the bits differ from those of another schedule";
  right_outputs_ = std::move(outputs);
  return std::nullopt;
}

} // namespace moegen
