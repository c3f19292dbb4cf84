// Launches of several kernels and their workspace, beside other work: graphs and other streams.
#include "Common/Features.h"
#include "Gpu/GpuTest.h"
#include "Kernel/Scheduling.h"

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
  [[nodiscard]] Plan usual_plan(const Spec &spec, std::int64_t rows) const {
    return {spec, gpu(), heuristic_schedules(spec, gpu().target()), {rows}};
  }

  const GateSpec gate = {.experts = 64, .hidden_size = 4096};
  const SortSpec sort = {.experts = 128, .top_k = 16};
  const ActivationSpec activation = {.width = 64};
  const RouterSpec router = {
      .experts = 64, .top_k = 6, .guard = Guard::Count, .hidden_size = 2048, .sort = Sort::Ragged};
};

TEST_F(GpuChain, ReplaySeesANewValidRows) {
  for (const Spec &spec : std::vector<Spec>{activation, router}) {
    for (const int rows : {4, 100}) {
      const Plan plan = usual_plan(spec, rows);
      Tensors inputs = sample_inputs(spec, rows, Sample::Ordinary, 0);
      inputs["valid_rows"] = Tensor::of(DType::I32, {1}, {3});
      const DeviceCall call(spec, gpu(), inputs);
      const Tensors blank = call.outputs();
      const cuda::Owned graph = stream().capture([&] { plan.launch(call.frame(), stream().handle()); });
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
  for (const auto &[spec, rows] : std::vector<std::pair<Spec, int>>{
           {gate, 64}, {sort, 16384}, {activation, 16384}, {router, 64}, {router, 16384}}) {
    const Plan plan = usual_plan(spec, rows);
    const Tensors inputs = sample_inputs(spec, rows, Sample::Hard, 0);
    const DeviceCall call(spec, gpu(), inputs);
    int naps = 1000;
    void *parameter = &naps;
    busy->launch(2048, &parameter, other.handle());
    for (int launch = 0; launch < 10; ++launch)
      plan.launch(call.frame(), stream().handle());
    EXPECT_TRUE(routes_right(spec, inputs, call.outputs())) << spec->kind().name << ", " << rows << " rows";
  }
}

TEST_F(GpuChain, OnePlanRunsOnTwoStreamsAtOnce) {
  for (const auto &[spec, rows] : std::vector<std::pair<Spec, int>>{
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
          plan.launch(calls[i].frame(), streams[i].handle());
      });
    for (const int i : {0, 1, 0, 1})
      streams[i].replay(graphs[i]);
    for (const int i : {0, 1})
      EXPECT_TRUE(routes_right(spec, inputs[i], calls[i].outputs())) << spec->kind().name << ", " << rows << " rows";
  }
}

} // namespace
} // namespace moegen::test
