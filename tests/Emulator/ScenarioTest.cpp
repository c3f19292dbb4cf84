// Every kind's small scenarios, on the emulator.
#include "Common/Assertions.h"
#include "Common/Main.h"
#include "Common/Routers.h"
#include "Emulator/EmulatedRig.h"
#include "Support/Text.h"

namespace moegen::test {
namespace {

void add_scenarios() {
  add_scenario_tests(Hardware::Emulator, []() -> std::unique_ptr<Rig> { return std::make_unique<EmulatedRig>(); });
}

const AtStart scenarios(add_scenarios);

// Shows that the tests of late inputs can fail.
TEST(EmulatedPdl, AWaitAfterTheLoadsIsNoticed) {
  const RouterSpec spec = spec_with_every_input(Guard::Count);
  const Schedule schedule = legal_schedules(spec).front();
  Kernel kernel = generate_router(spec, schedule);
  const std::string wait = "moe::pdl_wait();";
  kernel.source = replace_all(kernel.source, wait, "");
  kernel.source.insert(kernel.source.find(';', kernel.source.rfind("moe::load_logits")) + 1, wait);
  EmulatedRig rig;
  const LateCall late(spec, rig.device(), guarded_inputs(spec, /*all_padding=*/true));
  EXPECT_GT(rig.launch_early(plan_with(spec, schedule, rig.device().load(kernel)), late), 0);
  EXPECT_FALSE(late.is_right());
}

} // namespace
} // namespace moegen::test
