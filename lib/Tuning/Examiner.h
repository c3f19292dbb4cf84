#pragma once

#include <optional>
#include <string>

#include "Kernel/Verdict.h"
#include "Tuning/DeviceCall.h"

namespace moegen {

// Checks any number of plans on one set of inputs. Each runs on junk-filled outputs of its own, so that none can hide
// behind what another wrote.
class Examiner {
public:
  // The reference is asked about at most `checked_rows` rows. Bits are compared in all of them.
  Examiner(Spec spec, const Device &device, Tensors inputs, std::int64_t checked_rows = 1024);

  [[nodiscard]] const Tensors &inputs() const { return inputs_; }
  [[nodiscard]] const DeviceCall &call() const { return call_; }

  // The first right plan is known by the float64 reference, and later ones must give its very bits.
  [[nodiscard]] Verdict examine(const Plan &plan);
  [[nodiscard]] std::optional<std::string> find_fault(const Plan &plan) { return examine(plan).fault; }
  // From then on nothing changes, so threads may examine plans at once.
  [[nodiscard]] bool has_met_a_right_plan() const { return right_outputs_.has_value(); }

private:
  Spec spec_;
  Tensors inputs_;
  DeviceCall call_;
  std::int64_t checked_rows_;
  std::optional<Tensors> right_outputs_;
  Verdict right_verdict_;
};

} // namespace moegen
