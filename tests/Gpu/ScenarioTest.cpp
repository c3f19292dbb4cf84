// The gate, the sort and the activations, alone and in routers, against the reference and in awkward memory.
#include "Common/Placements.h"
#include "Common/Promises.h"
#include "Common/Scenarios.h"
#include "Gpu/GpuTest.h"

namespace moegen::test {
namespace {

class GpuScenario : public GpuTest, public testing::WithParamInterface<Scenario> {
protected:
  void at_each_size(const std::function<void(const Plan &, const Device &, std::int64_t rows)> &check) const {
    GetParam().with_each_plan(gpu(), [&](const Plan &plan) {
      for (const std::int64_t rows : GetParam().rows) {
        SCOPED_TRACE(testing::Message() << rows << " rows");
        check(plan, gpu(), rows);
      }
    });
  }
};

TEST_P(GpuScenario, IsRightUnderEachSchedule) {
  Agreement agreement;
  at_each_size(std::bind_front(&Agreement::expect_from, &agreement));
}

TEST_P(GpuScenario, KeepsThePromisesOfItsKind) { at_each_size(expect_promises_are_kept); }

TEST_P(GpuScenario, TakesAnyPlacement) {
  at_each_size(expect_any_placement_works);
  GetParam().with_each_plan(gpu(), [&](const Plan &plan) {
    expect_huge_strides_work(plan, gpu(), [&](std::size_t bytes) { return gpu().allocate(bytes); });
  });
}

TEST_P(GpuScenario, TakesNoRowsInACaptureToo) {
  GetParam().with_each_plan(gpu(), [&](const Plan &plan) {
    expect_no_rows_work(plan, gpu(), [&](const BoundArgs &bound) { plan.launch(bound, stream().handle()); });
    expect_no_rows_work(plan, gpu(), [&](const BoundArgs &bound) {
      const cuda::Owned graph = stream().capture([&] { plan.launch(bound, stream().handle()); });
      stream().replay(graph);
      stream().synchronize();
    });
  });
}

INSTANTIATE_TEST_SUITE_P(Kernels, GpuScenario, testing::ValuesIn(all_scenarios()), scenario_name);

} // namespace
} // namespace moegen::test
