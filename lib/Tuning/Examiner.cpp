#include "Tuning/Examiner.h"

namespace moegen {

Examiner::Examiner(Spec spec, const Device &device, Tensors inputs, std::int64_t checked_rows)
    : spec_(std::move(spec)), inputs_(std::move(inputs)), call_(spec_, device, inputs_), checked_rows_(checked_rows) {}

Verdict Examiner::examine(const Plan &plan) {
  const DeviceCall call = call_.with_private_outputs();
  plan.launch(call.frame(), nullptr);
  Tensors outputs = call.outputs();
  if (outputs == right_outputs_)
    return right_verdict_;
  Verdict verdict = spec_->check(inputs_, outputs, checked_rows_);
  if (verdict.fault)
    return verdict;
  if (right_outputs_) {
    verdict.fault = "the bits differ from those of the first right schedule";
  } else {
    right_outputs_ = std::move(outputs);
    right_verdict_ = verdict;
  }
  return verdict;
}

} // namespace moegen
