// A spec of any kind, with the schedules, row counts and inputs that are worth running. tests/Kinds has them.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include <gtest/gtest.h>

#include "Check/ArgumentTensors.h"
#include "Common/Placements.h"
#include "Kernel/Scheduling.h"

namespace moegen::test {

// Sets of inputs, each under a label for people.
using Samples = std::vector<std::pair<std::string, Tensors>>;
using MakeSamples = Samples (*)(const Spec &spec, std::int64_t rows, std::uint64_t seed);

Samples ordinary_and_hard(const Spec &spec, std::int64_t rows, std::uint64_t seed);
Samples only_hard(const Spec &spec, std::int64_t rows, std::uint64_t seed);

// A scenario's spec on a device, under one of its schedules.
struct Trial {
  std::string name;
  PerBucket<Schedule> schedules;
  Plan plan;
};

struct Scenario {
  const char *name;
  std::string json;
  std::vector<const char *> schedules; // none, and no `pick`: the heuristic's, which differ from bucket to bucket
  std::vector<std::int64_t> rows;
  std::size_t repeated = 1; // the emulator is slow, so it meets each hazard only at this many of the first row counts

  std::vector<std::int64_t> gpu_rows = {};                                   // more, which the emulator leaves out
  std::vector<Schedule> (*pick)(const Spec &, std::uint64_t seed) = nullptr; // more schedules
  std::uint64_t seed = 1;                                                    // of `pick` and `samples`
  MakeSamples samples = ordinary_and_hard;
  MakeSamples late_samples = only_hard;    // which the previous kernel writes late
  std::vector<std::string> constants = {}; // inputs that it does not write, since they are read before the PDL wait
  std::vector<Placement> placements = {};  // besides the usual ones

  [[nodiscard]] Spec spec() const;
  // Those that it names or picks.
  [[nodiscard]] std::vector<Schedule> chosen_schedules(const Target &target = {}) const;
  // Each takes the scenario's rows, no rows, and those of a huge stride.
  [[nodiscard]] std::vector<Trial> trials(const Device &device) const;
};

// Of every kind: those that name their schedules, and are small enough for the emulator.
std::vector<Scenario> small_scenarios();
std::vector<Scenario> all_scenarios();

inline std::string scenario_name(const testing::TestParamInfo<Scenario> &info) { return info.param.name; }

// Both sides of each bucket's edge, after `others`.
std::vector<std::int64_t> edge_rows(std::vector<std::int64_t> others = {1, 16, 17, 64, 65});

} // namespace moegen::test
