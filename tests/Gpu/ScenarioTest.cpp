// Every kind's scenarios, on a GPU.
#include "Common/Main.h"
#include "Gpu/GpuRig.h"

namespace moegen::test {
namespace {

void add_scenarios() {
  add_scenario_tests(Hardware::Gpu, []() -> std::unique_ptr<Rig> { return std::make_unique<GpuRig>(); });
}

const AtStart scenarios(add_scenarios);

} // namespace
} // namespace moegen::test
