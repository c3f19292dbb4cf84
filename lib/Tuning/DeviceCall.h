#pragma once

#include <map>
#include <memory>

#include "Runtime/Plan.h"
#include "Tensor/Tensor.h"

namespace moegen {

// A launch's inputs, junk-filled outputs and workspace, in a device's memory.
class DeviceCall {
public:
  // The inputs must have passed check_inputs().
  DeviceCall(const Spec &spec, const Device &device, const Tensors &inputs);

  [[nodiscard]] const Frame &frame() const { return frame_; }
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
  std::shared_ptr<const Signature> signature_;
  std::shared_ptr<const Tensors> blank_outputs_;
  std::map<std::string, std::shared_ptr<void>> memory_;
  Frame frame_;
};

Tensors run_plan(const Plan &plan, const Device &device, const Tensors &inputs);

} // namespace moegen
