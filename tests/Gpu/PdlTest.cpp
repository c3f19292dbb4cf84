// These show that the tests of late inputs can fail. They race on purpose, and need kernels to overlap, so under
// compute-sanitizer leave them out: --gtest_filter=-*Provoked*
#include "Common/Routers.h"
#include "Gpu/GpuRig.h"
#include "Gpu/GpuTest.h"
#include "Support/Text.h"

namespace moegen::test {
namespace {

class GpuPdl : public GpuTest {
protected:
  void SetUp() override {
    GpuTest::SetUp();
    if (!IsSkipped() && !gpu().model().arch.has_pdl())
      GTEST_SKIP() << "kernels only overlap from sm_90 on";
  }

  static bool is_right_without_the_wait(const Spec &spec, const PerBucket<Schedule> &schedules, const Tensors &inputs) {
    constexpr std::string_view kWait = "moe::pdl_wait();";
    const GpuRig rig;
    const Plan::Loader hasty = [&](Kernel kernel) {
      EXPECT_TRUE(kernel.waits);
      EXPECT_TRUE(contains(kernel.source, kWait));
      kernel.source = replace_all(kernel.source, kWait, "");
      return rig.device().load(kernel);
    };
    const LateCall late(spec, rig.device(), inputs);
    return bool{rig.uses_late_inputs(Plan(spec, hasty, rig.device().target(), schedules, {late.frame().rows()}), late)};
  }
};

TEST_F(GpuPdl, ProvokedRaceWithoutTheWaitGivesWrongRoutes) {
  const RouterSpec spec = spec_with_every_input(Guard::Count);
  for (const Schedule &schedule : one_of_each_family(spec))
    for (const bool all_padding : {false, true})
      EXPECT_FALSE(is_right_without_the_wait(spec, in_every_bucket(schedule), guarded_inputs(spec, all_padding)))
          << schedule.name() << (all_padding ? ", all padding" : "");
}

TEST_F(GpuPdl, ProvokedRaceWithoutTheWaitGivesWrongResults) {
  for (const Spec &spec : std::vector<Spec>{GateSpec{.experts = 64, .hidden_size = 4096},
                                            SortSpec{.experts = 128, .top_k = 16}, ActivationSpec{.width = 64}})
    EXPECT_FALSE(is_right_without_the_wait(spec, heuristic_schedules(spec, gpu().target()),
                                           sample_inputs(spec, 4, Sample::Hard, 4)))
        << spec->kind().name;
}

} // namespace
} // namespace moegen::test
