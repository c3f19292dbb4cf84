// What NVRTC makes of the gate, the sort and the activations.
#include <algorithm>

#include "Common/Assertions.h"
#include "Common/Scenarios.h"
#include "Compiler/Compiler.h"
#include "Cuda/Nvrtc.h"
#include "Cuda/Toolkit.h"
#include "Kernel/Scheduling.h"
#include "Kinds/Gate/Schedule.h"
#include "Kinds/Router/Chain.h"
#include "Kinds/Rows/Schedule.h"

namespace moegen::test {
namespace {

constexpr cuda::Arch kHopper = {9, 0};

std::vector<Launch> distinct_launches(const Scenario &scenario) {
  std::vector<Launch> distinct;
  for (const char *name : scenario.schedules)
    for (const std::int64_t rows : scenario.rows)
      for (const Launch &launch : launches_of(scenario.spec(), parse_legal_schedule(scenario.spec(), name), rows))
        if (std::ranges::find(distinct, launch) == distinct.end())
          distinct.push_back(launch);
  return distinct;
}

bool has_constant_gate(const Spec &spec) {
  if (const auto *router = spec.as<RouterSpec>())
    return gate_of(*router) && router->constant_tables;
  return spec.as<GateSpec>() != nullptr && spec.as<GateSpec>()->constant_tables;
}

// Nothing, if there is no disassembler.
std::optional<std::string> machine_code(const cuda::Compiled &compiled) {
  try {
    return cuda::disassemble(compiled.cubin);
  } catch (const Error &error) {
    if (!contains(error.what(), "nvdisasm was not found"))
      throw;
    return std::nullopt;
  }
}

// ptxas has run out of predicates for the many bits of such ids.
TEST(SortCode, CompilesForTheMostExperts) {
  const SortSpec spec = {.experts = 4096, .top_k = 8};
  for (const cuda::Arch arch : {cuda::Arch{8, 0}, kHopper})
    for (const std::int64_t rows : {16, 17})
      for (const Launch &launch : launches_of(spec, parse_legal_schedule(spec, "sort-threads256-tiles32-few16"), rows))
        EXPECT_EQ(cuda::compile(generate_kernel(launch).source, arch).local_bytes, 0) << arch.name();
}

class ScenarioCode : public testing::TestWithParam<Scenario> {};

TEST_P(ScenarioCode, TouchesOnlyConstantWeightsBeforeTheWait) {
  const bool pdl = GetParam().spec()->uses_pdl();
  bool lacks_disassembler = false;
  for (const Launch &launch : distinct_launches(GetParam())) {
    const Kernel kernel = generate_kernel(launch);
    const cuda::Compiled compiled = cuda::compile(kernel.source, kHopper);
    SCOPED_TRACE(kernel.name + ' ' + launch.schedule.name());
    EXPECT_EQ(kernel.waits, pdl);
    EXPECT_EQ(bool{contains(compiled.ptx, "griddepcontrol")}, pdl);
    // ptxas may move a load through the read-only cache above the wait.
    EXPECT_FALSE(contains(compiled.ptx, "ld.global.nc"));
    if (!pdl)
      continue;
    const std::optional<std::string> sass = machine_code(compiled);
    lacks_disassembler = !sass;
    if (!sass)
      continue;
    const std::size_t wait = sass->find(" ACQBULK");
    ASSERT_TRUE(contains(*sass, " STG"));
    EXPECT_LT(wait, sass->find(" STG"));
    const bool loads_early = launch.spec->spaces().front() == &RowSchedule::space()
                                 ? !GetParam().constants.empty()
                                 : has_constant_gate(launch.spec) && launch.task != kAddPartsTask;
    EXPECT_EQ(sass->find(" LDG") < wait, loads_early);
  }
  if (lacks_disassembler)
    GTEST_SKIP() << "only the PTX was checked, since nvdisasm was not found";
}

INSTANTIATE_TEST_SUITE_P(Kernels, ScenarioCode, testing::ValuesIn(small_scenarios()), scenario_name);

// The large ones run only on a GPU.
TEST(Scenarios, NameLegalSchedules) {
  for (const Scenario &scenario : all_scenarios())
    for (const char *name : scenario.schedules)
      EXPECT_EQ(objection(scenario.spec(), parse_schedule(scenario.spec(), name).value()).value_or(""), "")
          << scenario.name << ' ' << name;
}

} // namespace
} // namespace moegen::test
