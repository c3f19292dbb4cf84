#include <gtest/gtest.h>

#include "Common/LayoutHazards.h"
#include "Common/Routers.h"
#include "Emulator/Reserve.h"
#include "Emulator/Sanitized.h"
#include "Runtime/Plan.h"
#include "Spec/Names.h"

namespace moegen::test {
namespace {

class EmulatedLayout : public testing::TestWithParam<DType> {};

// One test, since compiling takes most of the time.
TEST_P(EmulatedLayout, AwkwardLayoutsAreHonoured) {
  const RouterSpec spec = awkward_spec(GetParam());
  const Emulator emulator = sanitized_emulator();
  for (const Schedule &schedule : one_of_each_family_with_vectors(spec)) {
    SCOPED_TRACE(schedule.name());
    const Plan plan(spec, emulator, schedule);
    const LayoutHazards hazards = {spec, emulator, [&](const RouteArgs &args) { plan.launch(args, nullptr); }};
    hazards.expect_strides_are_honoured();
    hazards.expect_huge_stride_is_honoured(reserve(huge_stride_bytes(spec)).get());
    hazards.expect_only_outputs_are_written();
  }
}

INSTANTIATE_TEST_SUITE_P(Logits, EmulatedLayout, testing::Values(DType::F32, DType::BF16),
                         [](const auto &info) { return std::string(name_of(info.param)); });

} // namespace
} // namespace moegen::test
