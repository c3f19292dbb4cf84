#include "Common/Routers.h"
#include "Gpu/GpuTest.h"

namespace moegen::test {
namespace {

class GpuGraph : public GpuTest {
protected:
  const RouterSpec spec = model_with("deepseek-v3", R"({"guard": "count"})");
};

TEST_F(GpuGraph, ReplaySeesANewValidRows) {
  Tensors inputs = sample_inputs(spec, 4, Sample::Ordinary, 0);
  const DeviceCall call(spec, gpu(), inputs);
  const Router router(spec, 0);
  const cuda::Owned graph = capture(router, args_of<RouteArgs>(spec, call));
  for (const int valid_rows : {3, 1, 4}) {
    Tensor &count = inputs.at("valid_rows");
    count.set(0, valid_rows);
    gpu().copy(call.address("valid_rows"), count.bytes.data(), count.bytes.size());
    stream().replay(graph);
    EXPECT_TRUE(routes_right(spec, inputs, call.outputs())) << valid_rows << " valid rows";
  }
}

TEST_F(GpuGraph, OutlivesItsRouter) {
  const Tensors inputs = sample_inputs(spec, 100, Sample::Hard, 0);
  const DeviceCall call(spec, gpu(), inputs);
  const cuda::Owned graph = capture(Router(spec, 0), args_of<RouteArgs>(spec, call));
  stream().replay(graph);
  EXPECT_TRUE(routes_right(spec, inputs, call.outputs()));
}

TEST_F(GpuGraph, CapturesRowCountsThatWereNeverLaunched) {
  // No other test has these kernels, so this is their first use.
  const Router router({.experts = 72, .top_k = 5}, 0);
  for (std::size_t bucket = 0; bucket < kBuckets.size(); ++bucket) {
    const Tensors inputs = sample_inputs(router.spec(), fewest_rows(bucket), Sample::Ordinary, bucket);
    const DeviceCall call(router.spec(), gpu(), inputs);
    const cuda::Owned graph = capture(router, args_of<RouteArgs>(router.spec(), call));
    stream().replay(graph);
    EXPECT_TRUE(routes_right(router.spec(), inputs, call.outputs())) << fewest_rows(bucket) << " rows";
  }
}

TEST_F(GpuGraph, NoRowsNeedNoPointers) {
  const Router router(RouterSpec::from_model("deepseek-v3"), 0);
  EXPECT_NO_THROW(router.launch({}, stream().handle()));
  EXPECT_NO_THROW(stream().replay(capture(router, {})));
  EXPECT_NO_THROW(stream().synchronize());
}

TEST_F(GpuGraph, RefusedLaunchLeavesTheCaptureValid) {
  const Tensors inputs = sample_inputs(spec, 9, Sample::Hard, 0);
  const DeviceCall call(spec, gpu(), inputs);
  const Router router(spec, 0);
  const cuda::Owned graph = stream().capture([&] {
    EXPECT_TRUE(refuses("logits is null", [&] { router.launch({.rows = 1}, stream().handle()); }));
    router.launch(args_of<RouteArgs>(spec, call), stream().handle());
  });
  stream().replay(graph);
  EXPECT_TRUE(routes_right(spec, inputs, call.outputs()));
}

} // namespace
} // namespace moegen::test
