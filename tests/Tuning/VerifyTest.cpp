#include "Tuning/Verify.h"

#include <gtest/gtest.h>

#include "Emulator/Emulator.h"
#include "Kinds/Sort/Schedule.h"

namespace moegen::test {
namespace {

TEST(Verify, AlsoChecksTheKernelsThatFewerRowsRun) {
  const SortSpec spec = {.experts = 64, .top_k = 64};
  const Schedule schedule = parse_legal_schedule(spec, "sort-threads128-tiles16-recount-few2");
  constexpr std::int64_t kRecounted = kMostRecountedSlots / 64;
  const Verdict verdict = verify_schedules(spec, Emulator(), {schedule}, kRecounted + 1, 0).front();
  EXPECT_EQ(verdict.fault, std::nullopt);
  EXPECT_EQ(verdict.rows, 2 * (2 + kRecounted + kRecounted + 1)) << "ordinary and hard rows, for each of three sorts";
}

} // namespace
} // namespace moegen::test
