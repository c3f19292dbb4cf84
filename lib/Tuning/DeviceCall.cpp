#include "Tuning/DeviceCall.h"

#include <cstring>

#include "Spec/Names.h"
#include "Tensor/RouterTensors.h"

namespace moegen {

DeviceCall::DeviceCall(const RouterSpec &spec, const Device &device, const Tensors &inputs)
    : device_(device), arguments_(arguments_of(spec)),
      blank_outputs_(std::make_shared<Tensors>(blank_outputs(spec, inputs))) {
  bound_.given = sizes_of(inputs);
  for (const Argument &argument : arguments_)
    if (const auto input = inputs.find(argument.name); input != inputs.end() && !argument.is_written())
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
  char *field = reinterpret_cast<char *>(&bound_) + argument.offset;
  if (argument.role == Role::Scalar) {
    tensor.bytes.copy(field, tensor.bytes.size());
    return;
  }
  const std::shared_ptr<void> &memory = memory_[std::string(argument.name)] = device_.allocate(tensor.bytes.size());
  device_.copy(memory.get(), tensor.bytes.data(), tensor.bytes.size());
  Indices pointer;
  pointer.data = memory.get();
  pointer.element_bytes = size_of(tensor.dtype);
  std::memcpy(field, &pointer, argument.role == Role::Indices ? sizeof(Indices) : sizeof(void *));
}

void DeviceCall::upload_outputs() {
  for (const Argument &argument : arguments_)
    if (const auto blank = blank_outputs_->find(argument.name); blank != blank_outputs_->end())
      upload(argument, blank->second);
}

Tensors run_router(const RouterPlan &plan, const Device &device, const Tensors &inputs) {
  const DeviceCall call(plan.spec(), device, inputs);
  plan.launch(call.args(), nullptr);
  return call.outputs();
}

} // namespace moegen
