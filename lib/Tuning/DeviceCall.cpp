#include "Tuning/DeviceCall.h"

#include "Check/ArgumentTensors.h"

namespace moegen {

DeviceCall::DeviceCall(const Spec &spec, const Device &device, const Tensors &inputs)
    : device_(device), signature_(std::make_shared<Signature>(spec->signature())),
      blank_outputs_(std::make_shared<Tensors>(blank_outputs(*signature_, inputs))),
      frame_(scalars_of(*signature_, inputs)) {
  for (const Argument &argument : signature_->listed())
    if (const auto input = inputs.find(argument.name);
        input != inputs.end() && !argument.is_scalar() && !argument.is_written())
      upload(argument, input->second);
  upload_outputs();
}

DeviceCall DeviceCall::with_private_outputs() const {
  DeviceCall other = *this;
  other.upload_outputs();
  return other;
}

Tensors DeviceCall::outputs() const {
  Tensors outputs = *blank_outputs_;
  for (auto &[name, tensor] : outputs)
    device_.copy(tensor.bytes.data(), address(name), tensor.bytes.size());
  return outputs;
}

void DeviceCall::upload(const Argument &argument, const Tensor &tensor) {
  const std::shared_ptr<void> &memory = memory_[std::string(argument.name)] = device_.allocate(tensor.bytes.size());
  device_.copy(memory.get(), tensor.bytes.data(), tensor.bytes.size());
  frame_[argument.slot].point(memory.get(), size_of(tensor.dtype));
}

void DeviceCall::upload_outputs() {
  for (const auto &[name, blank] : *blank_outputs_)
    upload(signature_->at(name), blank);
  const auto bytes = static_cast<std::int64_t>(signature_->workspace_bytes(frame_));
  upload(signature_->at("workspace"), {DType::Bool, {bytes}, std::string(bytes, '\xff')});
  frame_[signature_->workspace_bytes_slot()].set(bytes);
}

Tensors run_plan(const Plan &plan, const Device &device, const Tensors &inputs) {
  const DeviceCall call(plan.spec(), device, inputs);
  plan.launch(call.frame(), nullptr);
  return call.outputs();
}

} // namespace moegen
