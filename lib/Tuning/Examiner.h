#pragma once

#include <optional>
#include <string>

#include "Tuning/DeviceCall.h"

namespace moegen {

// Checks any number of plans on one set of inputs. Each runs on junk-filled outputs of its own, so that none can hide
// behind what another wrote.
class Examiner {
public:
  Examiner(AnySpec spec, const Device &device, Tensors inputs);

  [[nodiscard]] const Tensors &inputs() const { return inputs_; }
  [[nodiscard]] const DeviceCall &call() const { return call_; }

  // The first right plan is known by the float64 reference, and later ones must give its very bits.
  [[nodiscard]] std::optional<std::string> find_fault(const Plan &plan);

private:
  AnySpec spec_;
  Tensors inputs_;
  DeviceCall call_;
  std::optional<Tensors> right_outputs_;
};

} // namespace moegen
