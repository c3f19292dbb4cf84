// Gates, sorts, activations and routers with them, each with the schedules and row counts that are worth running.
#pragma once

#include <cstdint>
#include <functional>
#include <map>
#include <string>
#include <vector>

#include <gtest/gtest.h>

#include "Reference/Samples.h"
#include "Runtime/Plan.h"

namespace moegen::test {

struct Scenario {
  const char *name;
  const char *json;
  std::vector<const char *> schedules; // none: the heuristic's, which differ from bucket to bucket
  std::vector<std::int64_t> rows;
  std::size_t repeated = 1; // the emulator is slow, so it meets each hazard only at this many of the first row counts

  [[nodiscard]] AnySpec spec() const;
  // It takes `rows`, and also 0 to 4.
  [[nodiscard]] Plan plan(const Device &device, const PerBucket<Schedule> &chosen) const;
  // Calls `work` with a plan for each schedule.
  void with_each_plan(const Device &device, const std::function<void(const Plan &)> &work) const;
};

// Small enough for the emulator.
std::vector<Scenario> small_scenarios();
// Those, and then the shapes of real models and the limits.
std::vector<Scenario> all_scenarios();

inline std::string scenario_name(const testing::TestParamInfo<Scenario> &info) { return info.param.name; }

// The first plan that it meets must give the reference's answer on ordinary and hard rows, and later ones the same
// bits.
class Agreement {
public:
  void expect_from(const Plan &plan, const Device &device, std::int64_t rows);

private:
  std::map<std::pair<std::int64_t, Sample>, Tensors> first_;
};

} // namespace moegen::test
