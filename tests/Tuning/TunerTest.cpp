// What the tuner sets out to time.
#include "Tuning/Tuner.h"

#include <set>

#include "Common/Assertions.h"
#include "Kernel/Scheduling.h"
#include "Kinds/Gate/Spec.h"
#include "Kinds/Router/Schedule.h"
#include "Tuning/Scene.h"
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

TEST(Tuner, TimesFewerAndMoreRowsOfTheSameBucketBehindProducers) {
  const auto row_counts = [](const Spec &spec, std::int64_t rows) {
    std::vector<std::int64_t> counts;
    for (const Scene &scene : scenes_to_tune(spec, rows))
      counts.push_back(scene.rows);
    return counts;
  };
  using Counts = std::vector<std::int64_t>;
  EXPECT_EQ(row_counts(RouterSpec(), 1024), (Counts{1024, 513, 1024}));
  EXPECT_EQ(row_counts(RouterSpec(), 1), (Counts{1, 1, 2}));
  EXPECT_EQ(row_counts(RouterSpec(), 300), (Counts{300, 257, 512}));
  EXPECT_EQ(row_counts(RouterSpec(), 65536), (Counts{65536, 32769, 65536}));
  EXPECT_EQ(row_counts(GateSpec{.experts = 8, .hidden_size = 64}, 64), (Counts{64, 49, 64}));
  EXPECT_EQ(row_counts(RouterSpec{.experts = 8, .top_k = 2, .hidden_size = 64}, 64), (Counts{64, 49, 64}));
  for (const Predecessor each : {Predecessor::Itself, Predecessor::EarlyProducer, Predecessor::PlainProducer})
    EXPECT_EQ(std::ranges::count(scenes_to_tune(RouterSpec(), 16), each, &Scene::predecessor), 1);
}

TEST(Tuner, ARoundedSceneHasTheValuesOfBf16InItsLogitsAlone) {
  const RouterSpec spec = RouterSpec::from_model("deepseek-v3");
  const Tensors plain = inputs_of(spec, {3});
  const Tensors rounded = inputs_of(spec, {.rows = 3, .is_rounded = true});
  EXPECT_TRUE(rounded.at("bias") == plain.at("bias"));
  Tensor narrow = Tensor::zeros(DType::BF16, {1});
  for (std::int64_t i = 0; i < plain.at("logits").size(); ++i) {
    const double logit = rounded.at("logits").number(i);
    narrow.set(0, logit);
    EXPECT_EQ(narrow.number(0), logit);
    EXPECT_NEAR(logit, plain.at("logits").number(i), std::abs(logit) / 128);
  }
}

TEST(Tuner, RefusesABadBudgetBeforeItLooksForAGpu) {
  for (const double budget : {0.0, -1.0, std::nan("")})
    EXPECT_TRUE(
        refuses("the budget", [&] { tune(RouterSpec{.experts = 8, .top_k = 2}, 0, {.budget_seconds = budget}); }));
}

} // namespace
} // namespace moegen::test
