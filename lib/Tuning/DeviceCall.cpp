#include "Tuning/DeviceCall.h"

#include "Tensor/ArgumentTensors.h"

namespace moegen {

DeviceCall::DeviceCall(const AnySpec &spec, const Device &device, const Tensors &inputs)
    : device_(device), arguments_(arguments_for(spec, inputs)),
      blank_outputs_(std::make_shared<Tensors>(blank_outputs(spec, inputs))), bound_(scalars_of(spec, inputs)) {
  bound_.given.workspace_bytes = workspace_bytes(spec, bound_.given.rows);
  for (const Argument &argument : arguments_)
    if (const auto input = inputs.find(argument.name);
        input != inputs.end() && argument.role != Role::Scalar && !argument.is_written())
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
  argument.point(bound_, memory.get(), tensor.dtype);
}

void DeviceCall::upload_outputs() {
  for (const Argument &argument : arguments_)
    if (const auto blank = blank_outputs_->find(argument.name); blank != blank_outputs_->end())
      upload(argument, blank->second);
  const auto bytes = static_cast<std::int64_t>(bound_.given.workspace_bytes);
  upload(workspace_argument(DType::Bool), {DType::Bool, {bytes}, std::string(bytes, '\xff')});
}

Tensors run_plan(const Plan &plan, const Device &device, const Tensors &inputs) {
  const DeviceCall call(plan.spec(), device, inputs);
  plan.launch(call.bound(), nullptr);
  return call.outputs();
}

} // namespace moegen
