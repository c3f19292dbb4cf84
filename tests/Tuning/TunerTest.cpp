// What the tuner sets out to time.
#include "Tuning/Tuner.h"

#include <set>

#include "Common/Assertions.h"
#include "Kernel/Scheduling.h"
#include "Kinds/Router/Schedule.h"
#include "Tuning/SearchSpace.h"

namespace moegen::test {
namespace {

TEST(SearchSpace, StartsWithTheHeuristicAndHoldsLegalSchedulesOnce) {
  for (const RouterSpec &spec : {RouterSpec{.experts = 1, .top_k = 1}, RouterSpec{.experts = 61, .top_k = 4},
                                 RouterSpec::from_model("deepseek-v3")}) {
    const PerBucket<Schedule> heuristic = heuristic_schedules(spec);
    for (std::size_t bucket = 0; bucket < kBuckets.size(); ++bucket) {
      const std::vector<Schedule> schedules =
          search_space(spec, fewest_rows(bucket), RouteSchedule::space(), heuristic[bucket], heuristic[bucket]);
      EXPECT_EQ(schedules.front().name(), heuristic[bucket].name());
      EXPECT_EQ(std::set(schedules.begin(), schedules.end()).size(), schedules.size());
      for (const Schedule &schedule : schedules)
        EXPECT_EQ(objection(spec, schedule), std::nullopt);
    }
  }
}

TEST(SearchSpace, TheScheduleInUseComesSecondHoweverUnlikely) {
  const RouterSpec spec = RouterSpec::from_model("qwen3-moe");
  const std::vector<Schedule> all = variations(spec, {}, RouteSchedule::space(), 1);
  for (const Schedule &in_use : {all[5], all.back()}) {
    const std::vector<Schedule> schedules = search_space(spec, 1, RouteSchedule::space(), all.front(), in_use);
    EXPECT_EQ(schedules.at(1).name(), in_use.name());
    EXPECT_EQ(std::ranges::count(schedules, in_use), 1);
  }
}

TEST(Tuner, TimesOneRowCountForEachBucket) {
  EXPECT_EQ(rows_to_tune(RouterSpec(), {}), typical_rows(RouterSpec()));
  const std::int64_t edge = kBuckets[1].most_rows;
  EXPECT_EQ(rows_to_tune(RouterSpec(), {edge + 1, edge, edge}), (std::vector{edge, edge + 1}));
  EXPECT_TRUE(refuses("share one schedule", [&] { rows_to_tune(RouterSpec(), {edge, fewest_rows(1)}); }));
  EXPECT_TRUE(refuses("rows must be", [] { rows_to_tune(RouterSpec(), {0}); }));
  EXPECT_TRUE(refuses("rows must be", [] { rows_to_tune(RouterSpec(), {kMostRows + 1}); }));
}

TEST(Tuner, RefusesABadBudgetBeforeItLooksForAGpu) {
  for (const double budget : {0.0, -1.0, std::nan("")})
    EXPECT_TRUE(
        refuses("the budget", [&] { tune(RouterSpec{.experts = 8, .top_k = 2}, 0, {.budget_seconds = budget}); }));
}

} // namespace
} // namespace moegen::test
