// Runs every kind's scenarios on a device, with a test for each hazard.
#pragma once

#include "Common/LateCall.h"
#include "Common/Scenarios.h"

namespace moegen::test {

// A device, and what the harness does otherwise on each.
class Rig {
public:
  virtual ~Rig() = default;

  [[nodiscard]] virtual const Device &device() const = 0;
  // Device memory, of which little is touched.
  [[nodiscard]] virtual std::shared_ptr<void> reserve(std::size_t bytes) const = 0;
  // Each way in which it can launch the plan.
  [[nodiscard]] virtual std::vector<Launcher> launchers(const Plan &plan) const = 0;
  virtual void expect_late_inputs_are_used(const Trial &trial, const LateCall &late) = 0;
};

enum class Hardware : std::uint8_t { Emulator, Gpu };

// Their names are such as gate/GpuScenario.TakesAnyPlacement/SmallestGate. Where `make_rig` finds its device
// unavailable, they are skipped.
void add_scenario_tests(Hardware hardware, std::unique_ptr<Rig> (*make_rig)());

} // namespace moegen::test
