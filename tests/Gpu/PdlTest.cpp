// The router starts while the previous kernel is asleep, and must not touch memory until that has finished.
#include "Common/Features.h"
#include "Common/LateInputs.h"
#include "Common/Routers.h"
#include "Compiler/Compiler.h"
#include "Gpu/GpuTest.h"
#include "Gpu/LateProducer.h"
#include "Support/Text.h"

namespace moegen::test {
namespace {

constexpr int kReplays = 5;

class GpuPdl : public GpuTest {
protected:
  using Launch = std::function<void(const RouteArgs &, void *stream)>;

  // The producer writes every input over junk, and junk over the outputs. In a graph, no delay on the host can keep
  // the two kernels from overlapping.
  [[nodiscard]] int wrong_replays(const RouterSpec &spec, bool all_padding, const Launch &launch) const {
    const LateProducer producer(gpu());
    const Tensors inputs = guarded_inputs(spec, all_padding);
    const LateCall late(spec, gpu(), inputs);
    const DeviceCall &call = late.call();
    const cuda::Owned graph = stream().capture([&] {
      producer.launch(late.copies(), stream().handle());
      launch(call.args(), stream().handle());
    });
    int wrong = 0;
    for (int replay = 0; replay < kReplays; ++replay) {
      spoil_inputs(spec, gpu(), call, inputs);
      stream().replay(graph);
      wrong += routes_right(spec, inputs, call.outputs()) ? 0 : 1;
    }
    return wrong;
  }
};

TEST_F(GpuPdl, RouterUsesWhatTheProducerWritesLate) {
  std::vector<RouterSpec> specs = {spec_with_every_input(Guard::Count), spec_with_every_input(Guard::Mask)};
  for (const Feature &feature : kFeatures)
    specs.push_back(RouterSpec::from_json(feature.spec));
  for (const RouterSpec &spec : specs) {
    SCOPED_TRACE(join(buffer_names(spec), ", "));
    for (const Schedule &schedule : one_of_each_family(spec)) {
      const Router router(spec, 0, {.schedule = schedule.name()});
      for (const bool all_padding : {false, true})
        EXPECT_EQ(wrong_replays(spec, all_padding, std::bind_front(&Router::launch, router)), 0)
            << schedule.name() << (all_padding ? ", all padding" : "");
    }
  }
}

// Shows that the test above can fail. It races on purpose, and needs kernels to overlap, so under compute-sanitizer
// leave it out: --gtest_filter=-*Provoked*
TEST_F(GpuPdl, ProvokedRaceWithoutTheWaitGivesWrongResults) {
  if (!gpu().model().arch.has_pdl())
    GTEST_SKIP() << "kernels only overlap from sm_90 on";
  constexpr std::string_view kWait = "moe::pdl_wait();";
  const RouterSpec spec = spec_with_every_input(Guard::Count);
  for (const Schedule &schedule : one_of_each_family(spec)) {
    Kernel kernel = generate_router(spec, schedule);
    ASSERT_TRUE(kernel.waits);
    ASSERT_TRUE(contains(kernel.source, kWait));
    kernel.source = replace_all(kernel.source, kWait, "");
    const Plan plan = plan_with(spec, schedule, gpu().load(kernel));
    for (const bool all_padding : {false, true})
      EXPECT_GT(wrong_replays(spec, all_padding, std::bind_front(&Plan::launch<RouteArgs>, &plan)), 0)
          << schedule.name() << (all_padding ? ", all padding" : "");
  }
}

} // namespace
} // namespace moegen::test
