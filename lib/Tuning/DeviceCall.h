#pragma once

#include <map>
#include <memory>

#include "Runtime/RouterPlan.h"
#include "Tensor/Tensor.h"

namespace moegen {

// A router's inputs and junk-filled outputs, in a device's memory.
class DeviceCall {
public:
  // The inputs must have passed check_inputs().
  DeviceCall(const RouterSpec &spec, const Device &device, const Tensors &inputs);

  [[nodiscard]] const RouteArgs &args() const { return bound_.given; }
  // Where a tensor is on the device.
  [[nodiscard]] void *address(const std::string &name) const { return memory_.at(name).get(); }
  // The same inputs, with new outputs.
  [[nodiscard]] DeviceCall with_private_outputs() const;
  // Waits for the device.
  [[nodiscard]] Tensors outputs() const;

private:
  void upload(const Argument &argument, const Tensor &tensor);
  void upload_outputs();

  const Device &device_;
  std::vector<Argument> arguments_;
  std::shared_ptr<const Tensors> blank_outputs_;
  std::map<std::string, std::shared_ptr<void>> memory_;
  BoundArgs bound_;
};

Tensors run_router(const RouterPlan &plan, const Device &device, const Tensors &inputs);

} // namespace moegen
