// Machines that the GPU tests do not have: several GPUs, older ones, and an older driver.
#include <future>

#include "Common/Endurance.h"
#include "Common/Routers.h"
#include "Compiler/Compiler.h"
#include "Cuda/Stream.h"
#include "Kernel/Scheduling.h"
#include "Kinds/Router/Spec.h"
#include "Kinds/Sort/Spec.h"
#include "Runtime/Gpu.h"
#include "StandIn/StandInTest.h"
#include "moegen/c_api.h"

namespace moegen::test {
namespace {

class Driver : public StandInTest {
protected:
  void TearDown() override { stand_in::driver().version = 13000; }

  [[nodiscard]] Kernel kernel() const { return generate_router(spec, parse_legal_schedule(spec, kSchedule)); }
};

TEST_F(Driver, OneSpecRunsOnTwoDevicesFromOneCompile) {
  const long compiles = stand_in::compiles().get();
  const std::array routers = {prepared(spec, 0), prepared(spec, 1)};
  EXPECT_EQ(stand_in::compiles().get() - compiles, 1);
  for (const int device : {0, 1}) {
    const cuda::Stream stream{cuda::Context(device)};
    // A thread with no context, and then one in the other device's.
    EXPECT_EQ(std::async(std::launch::async, [&] { return launch(routers[device]).device; }).get(), device);
    const cuda::Context other(1 - device);
    const cuda::ContextScope scope(other);
    EXPECT_EQ(launch(routers[device], 1, stream.handle()).device, device);
    cuda::Handle current = nullptr;
    cuda::driver().current_context(&current);
    EXPECT_EQ(current, other.handle());
  }
}

TEST_F(Driver, ALaunchOnADeviceThatWasNotPreparedIsRefused) {
  const Router router = prepared(spec, 0);
  const cuda::Stream foreign{cuda::Context(1)};
  const auto is_refused = [&](void *stream) {
    return refuses("prepared in the primary context of device 0", [&] { launch(router, 1, stream); });
  };
  for (const int current : {0, 1}) {
    const cuda::ContextScope scope{cuda::Context(current)};
    EXPECT_TRUE(is_refused(foreign.handle()));
  }
  const cuda::ContextScope scope{cuda::Context(1)};
  EXPECT_TRUE(is_refused(nullptr));
}

TEST_F(Driver, AnNvrtcNewerThanTheDriverIsNamedWithIt) {
  stand_in::driver().version = 12040;
  EXPECT_TRUE(fails(ErrorKind::Unavailable, "NVRTC 13.0 is newer than the driver, which supports CUDA 12.4",
                    [&] { prepared(spec); }));
}

TEST_F(Driver, ABadSchedulesRemedyNeedsNoTool) {
  EXPECT_TRUE(refuses("or none for the usual choice", [&] { Router(spec, 0, {.schedule = "warp-rows3-vec1"}); }));
}

TEST_F(Driver, AGpuBeforeSm80IsRefused) {
  EXPECT_TRUE(fails(ErrorKind::Unavailable, "is sm_75", [&] { prepared(spec, stand_in::kSm75Device); }));
}

TEST_F(Driver, WithNoWayToCompileAnEarlierMinorVersionServes) {
  CubinCache().save(compile_cubin(kernel(), {8, 0}));
  const ScopedVariable cache_only("MOEGEN_CACHE_ONLY", "1");
  EXPECT_TRUE(contains(*launch(prepared(spec, stand_in::kSm86Device)).image, "cubin sm_80"));
  EXPECT_TRUE(fails(ErrorKind::Unavailable, "for sm_90 is not in the cache", [&] { prepared(spec); }));
}

TEST_F(Driver, OnlyCodeWithAWaitGetsThePdlAttribute) {
  EXPECT_TRUE(launch(prepared(spec)).pdl);
  EXPECT_FALSE(launch(prepared(spec, stand_in::kSm86Device)).pdl);
  RouterSpec without = spec;
  without.pdl = false;
  EXPECT_FALSE(launch(prepared(without)).pdl);

  // It goes by the code's target, even if a newer GPU were to load that code.
  Cubin older = compile_cubin(kernel(), {9, 0});
  older.arch = {8, 0};
  Gpu(0).load_privately(kernel(), older)->launch(1, nullptr, nullptr);
  EXPECT_FALSE(stand_in::launched().pdl);
}

TEST_F(Driver, AKernelGetsItsDynamicSharedMemoryAndItsCluster) {
  const Cubin cubin = compile_cubin(kernel(), {9, 0});
  for (const auto &[shared_bytes, cluster_blocks] : {std::pair(0, 1), {100 << 10, 1}, {16, 4}}) {
    Kernel wanting = kernel();
    wanting.spreads = false;
    wanting.shared_bytes = shared_bytes;
    wanting.cluster_blocks = cluster_blocks;
    Gpu(0).load_privately(wanting, cubin)->launch(8, nullptr, nullptr);
    EXPECT_EQ(stand_in::launched().shared_bytes, shared_bytes);
    EXPECT_EQ(stand_in::launched().cluster_blocks, cluster_blocks);
    EXPECT_TRUE(stand_in::launched().pdl);
  }
}

TEST_F(Driver, AMultiprocessorFitsJustItsShareOfARoutersBlocks) {
  const Router router = prepared(spec); // 8 rows and 256 threads a block
  const auto blocks_that_fit = [&](std::int64_t blocks) {
    return stand_in::kSharedBytes / (launch(router, 8 * blocks).shared_bytes + stand_in::kReservedSharedBytes);
  };
  EXPECT_EQ(blocks_that_fit(3), 1);
  EXPECT_EQ(blocks_that_fit(stand_in::kMultiprocessors), 1);
  EXPECT_EQ(blocks_that_fit(stand_in::kMultiprocessors + 1), 2);
  EXPECT_EQ(blocks_that_fit(2 * stand_in::kMultiprocessors), 2);
}

TEST_F(Driver, ASpreadRouterLeavesNoMultiprocessorFree) {
  const Router router = prepared(spec);
  EXPECT_EQ(launch(router, 8 * 3).blocks, stand_in::kMultiprocessors);
  EXPECT_EQ(launch(router, 8 * stand_in::kMultiprocessors + 1).blocks, 2 * stand_in::kMultiprocessors);
}

TEST_F(Driver, OnlyAMiddlingGridUnderPdlIsPadded) {
  EXPECT_EQ(launch(prepared(spec), stand_in::kMultiprocessors).shared_bytes, 0);
  EXPECT_EQ(launch(prepared(spec), 16 * stand_in::kMultiprocessors + 1).shared_bytes, 0);
  EXPECT_EQ(launch(prepared(spec, stand_in::kSm86Device), 64).shared_bytes, 0);
  RouterSpec without_pdl = spec;
  without_pdl.pdl = false;
  EXPECT_EQ(launch(prepared(without_pdl), 64).shared_bytes, 0);
}

TEST_F(Driver, NoRowCountCompilesLoadsAllocatesOrSynchronises) {
  const Router router(spec, 0);
  const auto slow_work = [] { return stand_in::compiles().get() + stand_in::driver().slow_calls.get(); };
  const long before = slow_work();
  const long launches = stand_in::launched().count;
  for (const Bucket &bucket : kBuckets)
    launch(router, bucket.most_rows);
  EXPECT_EQ(stand_in::launched().count - launches, std::ssize(kBuckets));
  EXPECT_EQ(slow_work(), before);
}

TEST_F(Driver, AModuleOutlivesItsRouterAndServesTheNext) {
  const long objects = stand_in::driver().objects.get();
  const long loads = stand_in::driver().loads.get();
  prepared(spec);
  EXPECT_EQ(stand_in::driver().objects.get() - objects, 1);
  prepared(spec);
  EXPECT_EQ(stand_in::driver().loads.get() - loads, 1);
}

TEST_F(Driver, AMillionLaunchesAndAThousandPreparesLeaveMemoryFlat) {
  // On a thread of its own, since what malloc keeps for a thread counts as in use until it ends.
  const auto serve = [&](int cycles) {
    const auto work = [&] {
      prepare_and_launch(spec, args_of(3), nullptr, cycles);
      return stand_in::launched().count;
    };
    return std::async(std::launch::async, work).get();
  };
  serve(20);
  const long objects = stand_in::driver().objects.get();
  const std::int64_t heap = heap_bytes();
  EXPECT_EQ(serve(1000), 1'000'000);
  // Less than the smallest allocation for each cycle.
  EXPECT_LT(heap_bytes() - heap, 24'000);
  EXPECT_EQ(stand_in::driver().objects.get(), objects);
}

TEST_F(Driver, DistributionsForAnotherNumberOfExpertsAreRefused) {
  const Router router = prepared({.experts = 12, .top_k = 2, .select = Select::Sample});
  const auto draw_from = [&](int experts) {
    const Distributions distributions(experts, 1, 0, 0);
    RouteArgs args = args_of(1);
    distributions.bind(0, args);
    router.launch(args, nullptr);
  };
  EXPECT_NO_THROW(draw_from(12));
  EXPECT_TRUE(refuses("must be 12, not 8: the distribution must be for the router's experts", [&] { draw_from(8); }));
  EXPECT_TRUE(refuses("distribution_size must be 12, not 16", [&] { draw_from(16); }));
}

TEST_F(Driver, ADeckForAnotherRouterIsRefused) {
  const Router router = prepared({.experts = 12, .top_k = 2, .deck = true});
  const auto deal_from = [&](const RouterSpec &spec) {
    const Distributions distributions(spec, 1, 0, 0);
    RouteArgs args = args_of(1);
    distributions.bind(0, args);
    router.launch(args, nullptr);
  };
  EXPECT_NO_THROW(deal_from(router.spec()));
  EXPECT_TRUE(refuses("deck_top_k must be 2, not 1: the deck must be made for this router's spec",
                      [&] { deal_from({.experts = 12, .top_k = 1, .deck = true}); }));
  // This deck has the same shape as the router's own.
  EXPECT_TRUE(
      refuses("deck_experts must be 12, not 24", [&] { deal_from({.experts = 24, .top_k = 2, .deck = true}); }));
  EXPECT_TRUE(refuses("the spec must have deck set", [&] { deal_from({.experts = 12, .top_k = 2}); }));
}

TEST_F(Driver, CBindsADeckOnlyToArgsThatHaveRoomForIt) {
  moegen_spec *spec = nullptr;
  ASSERT_EQ(moegen_spec_from_json(R"({"experts": 8, "top_k": 2, "deck": true})", &spec), MOEGEN_OK);
  moegen_distributions *distributions = nullptr;
  const int routed = 2;
  EXPECT_EQ(moegen_distributions_create_for(spec, 2, 0, 0, &routed, 1, &distributions), MOEGEN_INVALID_INPUT);
  ASSERT_EQ(moegen_distributions_create_for(spec, 3, 0, 0, &routed, 1, &distributions), MOEGEN_OK);
  moegen_route_args args = {.struct_size = offsetof(moegen_route_args, deck)};
  EXPECT_EQ(moegen_distributions_bind(distributions, 2, &args), MOEGEN_INVALID_INPUT);
  args.struct_size = sizeof(args);
  EXPECT_EQ(moegen_distributions_bind(distributions, 2, &args), MOEGEN_OK);
  EXPECT_EQ(args.deck_experts, 8);
  EXPECT_EQ(args.deck_top_k, 2);
  EXPECT_TRUE(args.deck != nullptr && args.deck_turn != nullptr);
  moegen_distributions_destroy(distributions);
  moegen_spec_destroy(spec);
}

TEST_F(Driver, DistributionsFreeTheirMemory) {
  const Distributions first(8, 2, 0, 0);
  const long objects = stand_in::driver().objects.get();
  Distributions(8, 2, 0, 0).set("zipf:1");
  EXPECT_EQ(stand_in::driver().objects.get(), objects);
}

} // namespace
} // namespace moegen::test
