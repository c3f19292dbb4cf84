// Launches of several kernels and their workspace, beside other work: PDL, graphs and other streams.
#include "Common/Features.h"
#include "Common/Scenarios.h"
#include "Gpu/GpuTest.h"
#include "Gpu/LateProducer.h"
#include "Support/Text.h"

namespace moegen::test {
namespace {

// Its blocks fill every multiprocessor, several times over.
constexpr const char *kBusySource = R"(
extern "C" __global__ void busy(int naps) {
  for (int i = 0; i < naps; ++i)
    __nanosleep(1000);
}
)";

class GpuChain : public GpuTest {
protected:
  static constexpr int kReplays = 3;

  [[nodiscard]] Plan usual_plan(const AnySpec &spec, std::int64_t rows) const {
    return {spec, gpu(), heuristic_schedules(spec), {rows}};
  }

  // In a graph, no delay on the host can keep the kernels from overlapping.
  [[nodiscard]] int wrong_replays(const Plan &plan, std::int64_t rows) const {
    const LateProducer producer(gpu());
    const Tensors inputs = sample_inputs(plan.spec(), rows, Sample::Hard, 4);
    const LateCall late(plan.spec(), gpu(), inputs);
    const cuda::Owned graph = stream().capture([&] {
      producer.launch(late.copies(), stream().handle());
      plan.launch(late.call().bound(), stream().handle());
    });
    int wrong = 0;
    for (int replay = 0; replay < kReplays; ++replay) {
      late.spoil();
      stream().replay(graph);
      wrong += routes_right(plan.spec(), inputs, late.call().outputs()) ? 0 : 1;
    }
    return wrong;
  }

  const GateSpec gate = {.experts = 64, .hidden_size = 4096};
  const SortSpec sort = {.experts = 128, .top_k = 16};
  const ActivationSpec activation = {.width = 64};
  const RouterSpec router = {
      .experts = 64, .top_k = 6, .guard = Guard::Count, .hidden_size = 2048, .sort = Sort::Ragged};
};

TEST_F(GpuChain, UsesWhatTheProducerWritesLate) {
  for (const Scenario &scenario : small_scenarios()) {
    scenario.with_each_plan(gpu(), [&](const Plan &plan) {
      for (const std::int64_t rows : scenario.rows)
        EXPECT_EQ(wrong_replays(plan, rows), 0) << scenario.name << ", " << rows << " rows";
    });
  }
}

// Shows that the test above can fail. It races on purpose, so under compute-sanitizer leave it out.
TEST_F(GpuChain, ProvokedRaceWithoutTheWaitGivesWrongResults) {
  if (!gpu().model().arch.has_pdl())
    GTEST_SKIP() << "kernels only overlap from sm_90 on";
  const Plan::Loader hasty = [&](Kernel kernel) {
    kernel.source = replace_all(kernel.source, "moe::pdl_wait();", "");
    return gpu().load(kernel);
  };
  for (const AnySpec &spec : std::vector<AnySpec>{gate, sort, activation})
    EXPECT_GT(wrong_replays(Plan(spec, hasty, heuristic_schedules(spec), {4}), 4), 0) << kKinds[spec.index()];
}

TEST_F(GpuChain, ReplaySeesANewValidRows) {
  for (const AnySpec &spec : std::vector<AnySpec>{activation, router}) {
    for (const int rows : {4, 100}) {
      const Plan plan = usual_plan(spec, rows);
      Tensors inputs = sample_inputs(spec, rows, Sample::Ordinary, 0);
      inputs["valid_rows"] = Tensor::of(DType::I32, {1}, {3});
      const DeviceCall call(spec, gpu(), inputs);
      const Tensors blank = call.outputs();
      const cuda::Owned graph = stream().capture([&] { plan.launch(call.bound(), stream().handle()); });
      for (const int valid_rows : {3, 1, rows, 0}) {
        inputs.at("valid_rows").set(0, valid_rows);
        overwrite(gpu(), call.address("valid_rows"), inputs.at("valid_rows"));
        for (const auto &[name, junk] : blank)
          overwrite(gpu(), call.address(name), junk);
        stream().replay(graph);
        EXPECT_TRUE(routes_right(spec, inputs, call.outputs())) << valid_rows << " of " << rows << " rows";
      }
    }
  }
}

TEST_F(GpuChain, SortGivesOneOrderOnEveryRun) {
  const Plan plan = usual_plan(sort, 4097);
  const Tensors inputs = sample_inputs(sort, 4097, Sample::Ordinary, 0);
  const Tensors first = run_plan(plan, gpu(), inputs);
  ASSERT_TRUE(routes_right(sort, inputs, first));
  for (int run = 1; run < 100; ++run)
    ASSERT_TRUE(same_bits(run_plan(plan, gpu(), inputs), first)) << "run " << run;
}

TEST_F(GpuChain, EndsBesideABusyStream) {
  const auto busy = gpu().load({.name = "busy", .source = kBusySource, .threads = 1024});
  const cuda::Stream other(gpu().context());
  for (const auto &[spec, rows] : std::vector<std::pair<AnySpec, int>>{
           {gate, 64}, {sort, 16384}, {activation, 16384}, {router, 64}, {router, 16384}}) {
    const Plan plan = usual_plan(spec, rows);
    const Tensors inputs = sample_inputs(spec, rows, Sample::Hard, 0);
    const DeviceCall call(spec, gpu(), inputs);
    int naps = 1000;
    void *parameter = &naps;
    busy->launch(2048, &parameter, other.handle());
    for (int launch = 0; launch < 10; ++launch)
      plan.launch(call.bound(), stream().handle());
    EXPECT_TRUE(routes_right(spec, inputs, call.outputs())) << kKinds[spec.index()] << ", " << rows << " rows";
  }
}

TEST_F(GpuChain, OnePlanRunsOnTwoStreamsAtOnce) {
  for (const auto &[spec, rows] : std::vector<std::pair<AnySpec, int>>{
           {gate, 16}, {sort, 4099}, {activation, 4099}, {router, 4}, {router, 64}, {router, 4099}}) {
    const Plan plan = usual_plan(spec, rows);
    const std::array inputs = {sample_inputs(spec, rows, Sample::Hard, 1), sample_inputs(spec, rows, Sample::Hard, 2)};
    const std::array calls = {DeviceCall(spec, gpu(), inputs[0]), DeviceCall(spec, gpu(), inputs[1])};
    const std::array streams = {cuda::Stream(gpu().context()), cuda::Stream(gpu().context())};
    // The host launches too slowly to keep two streams busy, and graphs do not.
    std::array<cuda::Owned, 2> graphs;
    for (const int i : {0, 1})
      graphs[i] = streams[i].capture([&] {
        for (int launch = 0; launch < 20; ++launch)
          plan.launch(calls[i].bound(), streams[i].handle());
      });
    for (const int i : {0, 1, 0, 1})
      streams[i].replay(graphs[i]);
    for (const int i : {0, 1})
      EXPECT_TRUE(routes_right(spec, inputs[i], calls[i].outputs())) << kKinds[spec.index()] << ", " << rows << " rows";
  }
}

} // namespace
} // namespace moegen::test
