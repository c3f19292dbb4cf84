#include "Common/LayoutHazards.h"
#include "Common/Routers.h"
#include "Gpu/GpuTest.h"

namespace moegen::test {
namespace {

class GpuLayout : public GpuTest {
protected:
  void in_each_family(const RouterSpec &spec, const std::function<void(const LayoutHazards &)> &check) const {
    for (const Schedule &schedule : one_of_each_family_with_vectors(spec)) {
      SCOPED_TRACE(schedule.name());
      const Router router(spec, 0, {.schedule = schedule.name()});
      check({spec, gpu(), [&](const RouteArgs &args) { router.launch(args, stream().handle()); }});
    }
  }
};

TEST_F(GpuLayout, StridesAndOffsetsAreHonoured) {
  for (const DType dtype : {DType::F32, DType::BF16})
    in_each_family(awkward_spec(dtype), &LayoutHazards::expect_strides_are_honoured);
}

TEST_F(GpuLayout, OffsetsPast32BitsAreHonoured) {
  const RouterSpec spec = awkward_spec(DType::BF16);
  const std::shared_ptr<void> memory = gpu().allocate(huge_stride_bytes(spec));
  in_each_family(spec, [&](const LayoutHazards &hazards) { hazards.expect_huge_stride_is_honoured(memory.get()); });
}

TEST_F(GpuLayout, OnlyTheOutputsAreWritten) {
  in_each_family(awkward_spec(DType::F32), &LayoutHazards::expect_only_outputs_are_written);
}

TEST_F(GpuLayout, NoRowsNeedNoPointers) {
  const Router router(RouterSpec::from_model("deepseek-v3"), 0);
  EXPECT_NO_THROW(router.launch({}, stream().handle()));
  EXPECT_NO_THROW(stream().replay(capture(router, {})));
  EXPECT_NO_THROW(stream().synchronize());
}

} // namespace
} // namespace moegen::test
