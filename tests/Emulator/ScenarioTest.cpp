// The gate, the sort and the activations, alone and in routers.
#include <utility>

#include "Common/Assertions.h"
#include "Common/LateCall.h"
#include "Common/Placements.h"
#include "Common/Promises.h"
#include "Common/Scenarios.h"
#include "Emulator/Reserve.h"
#include "Emulator/Sanitized.h"
#include "Reference/Samples.h"

namespace moegen::test {
namespace {

class EmulatedScenario : public testing::TestWithParam<Scenario> {
protected:
  // The memory is junk until the first thread reaches a wait, and every thread of every kernel must reach one.
  void expect_late_inputs_are_used(const Plan &plan, const Schedule &schedule, std::int64_t rows) {
    const Tensors inputs = sample_inputs(plan.spec(), rows, Sample::Hard, 4);
    const LateCall late(plan.spec(), device, inputs);
    late.spoil();
    pending_ = late.copies();
    waits_ = 0;
    plan.launch(late.call().bound(), nullptr);
    EXPECT_TRUE(routes_right(plan.spec(), inputs, late.call().outputs()));
    unsigned threads = 0;
    for (const Launch &launch : launches_of(plan.spec(), schedule, rows))
      threads += launch.grid.blocks(rows) * launch.threads;
    EXPECT_EQ(waits_, threads);
  }

  const Emulator device = sanitized_emulator([this] {
    ++waits_;
    for (const Copy &copy : std::exchange(pending_, {}))
      device.copy(copy.target, copy.source, copy.bytes);
  });

private:
  std::vector<Copy> pending_;
  unsigned waits_ = 0;
};

// One test, since compiling takes most of the time.
TEST_P(EmulatedScenario, IsRightWhereverAndWheneverItsInputsAre) {
  const AnySpec spec = GetParam().spec();
  Agreement agreement;
  for (const char *name : GetParam().schedules) {
    const Schedule schedule = parse_legal_schedule(spec, name);
    const Plan plan = GetParam().plan(device, in_every_bucket(schedule));
    SCOPED_TRACE(name);
    if (GetParam().repeated > 0)
      expect_huge_strides_work(plan, device, reserve);
    expect_no_rows_work(plan, device, [&](const BoundArgs &bound) { plan.launch(bound, nullptr); });
    for (std::size_t i = 0; i < GetParam().rows.size(); ++i) {
      const std::int64_t rows = GetParam().rows[i];
      SCOPED_TRACE(testing::Message() << rows << " rows");
      agreement.expect_from(plan, device, rows);
      if (i >= GetParam().repeated)
        continue;
      expect_promises_are_kept(plan, device, rows);
      expect_any_placement_works(plan, device, rows);
      if (wants_pdl(spec))
        expect_late_inputs_are_used(plan, schedule, rows);
    }
  }
}

INSTANTIATE_TEST_SUITE_P(Kernels, EmulatedScenario, testing::ValuesIn(small_scenarios()), scenario_name);

} // namespace
} // namespace moegen::test
