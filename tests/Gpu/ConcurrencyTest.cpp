#include <future>
#include <latch>

#include "Gpu/GpuTest.h"

namespace moegen::test {
namespace {

using GpuConcurrency = GpuTest;

TEST_F(GpuConcurrency, LaunchesFromAThreadWithNoContext) {
  const Router router(RouterSpec::from_model("deepseek-v3"), 0);
  const Tensors inputs = sample_inputs(router.spec(), 33, Sample::Hard, 0);
  const auto current_context = [] {
    cuda::Handle context = nullptr;
    cuda::check(cuda::driver().current_context(&context), "find the current context");
    return context;
  };
  for (void *target : {stream().handle(), cuda::Handle{}}) {
    const DeviceCall call(router.spec(), gpu(), inputs);
    std::async(std::launch::async, [&] {
      EXPECT_EQ(current_context(), nullptr);
      router.launch(args_of<RouteArgs>(router.spec(), call), target);
      EXPECT_EQ(current_context(), nullptr);
    }).get();
    EXPECT_TRUE(routes_right(router.spec(), inputs, call.outputs()));
  }
}

// In that mode, a call that allocates or synchronises on any thread spoils the capture.
TEST_F(GpuConcurrency, LaunchesDuringAnotherThreadsGlobalCapture) {
  constexpr int kCaptureGlobal = 0;
  const Router router(RouterSpec::from_model("deepseek-v3"), 0);
  const Tensors inputs = sample_inputs(router.spec(), 33, Sample::Hard, 0);
  const DeviceCall call(router.spec(), gpu(), inputs);
  const cuda::Stream capturing(gpu().context());
  const cuda::ContextScope scope(gpu().context());
  cuda::check(cuda::driver().begin_capture(capturing.handle(), kCaptureGlobal), "start a capture");
  EXPECT_NO_THROW(std::async(std::launch::async, [&] {
                    router.launch(args_of<RouteArgs>(router.spec(), call), stream().handle());
                  }).get());
  cuda::Handle graph = nullptr;
  ASSERT_EQ(cuda::driver().end_capture(capturing.handle(), &graph), 0);
  cuda::driver().destroy_graph(graph);
  EXPECT_TRUE(routes_right(router.spec(), inputs, call.outputs()));
}

TEST_F(GpuConcurrency, OneRouterRunsOnTwoStreamsAtOnce) {
  const Router router(RouterSpec::from_model("deepseek-v3"), 0);
  for (const std::int64_t rows : {100, 4099}) {
    const std::array inputs = {sample_inputs(router.spec(), rows, Sample::Hard, 1),
                               sample_inputs(router.spec(), rows, Sample::Hard, 2)};
    const std::array calls = {DeviceCall(router.spec(), gpu(), inputs[0]), DeviceCall(router.spec(), gpu(), inputs[1])};
    const std::array streams = {cuda::Stream(gpu().context()), cuda::Stream(gpu().context())};
    // The host launches too slowly to keep two streams busy, and graphs do not.
    std::array<cuda::Owned, 2> graphs;
    for (const int i : {0, 1})
      graphs[i] = streams[i].capture([&] {
        for (int launch = 0; launch < 20; ++launch)
          router.launch(args_of<RouteArgs>(router.spec(), calls[i]), streams[i].handle());
      });
    for (const int i : {0, 1, 0, 1})
      streams[i].replay(graphs[i]);
    for (const int i : {0, 1})
      EXPECT_TRUE(routes_right(router.spec(), inputs[i], calls[i].outputs())) << rows << " rows";
  }
}

TEST_F(GpuConcurrency, ThreadsPrepareAtOnce) {
  constexpr int kThreads = 8;
  std::latch start(kThreads);
  std::array<std::future<Router>, kThreads> routers;
  // Two specs that no other test has: threads race both for one kernel and for different ones.
  for (int i = 0; i < kThreads; ++i)
    routers[i] = std::async(std::launch::async, [&start, i] {
      start.arrive_and_wait();
      return Router({.experts = 40, .top_k = 3 + i % 2}, 0);
    });
  for (std::future<Router> &router : routers)
    EXPECT_TRUE(routes_samples_right(router.get(), 50));
}

} // namespace
} // namespace moegen::test
