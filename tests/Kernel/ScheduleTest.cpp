#include "Kernel/Scheduling.h"

#include <set>

#include "Common/Assertions.h"
#include "Common/Routers.h"
#include "Kinds/Registry.h"

namespace moegen::test {
namespace {

// The sizes and features that strain registers and shared memory most.
std::vector<RouterSpec> extreme_specs() {
  std::vector<RouterSpec> specs;
  for (const int experts : {1, 2, 3, 7, 31, 33, 60, 257, 896, 1025, 2049, 4095, 4096})
    for (const int top_k : std::set{1, std::min(experts, 8), std::min(experts, kMostTopK)})
      for (const Bias bias : {Bias::None, Bias::Score})
        for (const int groups : {1, experts})
          specs.push_back({.experts = experts,
                           .top_k = top_k,
                           .bias = bias,
                           .groups = groups,
                           .groups_kept = std::min(groups, top_k),
                           .group_top = 2});
  return specs;
}

TEST(Schedule, EveryLegalSpecHasOneAndTheHeuristicPicksLegally) {
  for (const RouterSpec &spec : extreme_specs()) {
    spec.validate();
    SCOPED_TRACE(spec_to_json(spec).dump());
    ASSERT_FALSE(legal_schedules(spec).empty());
    for (const Schedule &schedule : heuristic_schedules(spec))
      EXPECT_EQ(objection(spec, schedule), std::nullopt);
  }
}

TEST(Schedule, NamesAreDistinctAndReadBack) {
  const RouterSpec spec = RouterSpec::from_model("qwen3-moe");
  std::set<std::string> names;
  for (const Schedule &schedule : legal_schedules(spec)) {
    EXPECT_TRUE(names.insert(schedule.name()).second) << schedule.name();
    EXPECT_TRUE(parse_legal_schedule(spec, schedule.name()) == schedule) << schedule.name();
  }
}

// The kernels' tests take one schedule of each family that they find.
TEST(Schedule, AUsualRouterHasEveryFamily) {
  std::set<std::pair<Family, bool>> families;
  for (const Schedule &schedule : legal_schedules(RouterSpec::from_model("deepseek-v4-flash")))
    families.emplace(route_of(schedule).family, route_of(schedule).buckets > 0);
  EXPECT_EQ(families.size(), 4U);
}

TEST(Schedule, MalformedNamesAreRefused) {
  for (const char *name :
       {"", "warp", "warp-vec4-rows4", "warp-rows4-vec4-", "warp-rows04-vec4", "lanes8-rows16-vec4", "rank-rows4-vec4"})
    EXPECT_TRUE(refuses("is not of the form", [&] {
      parse_legal_schedule(RouterSpec{.experts = 8, .top_k = 2}, name);
    })) << name;
}

TEST(Schedule, IllegalOnesAreRefusedWithAReason) {
  for (const char *name : {"warp-rows0-vec1", "warp-rows64-vec1", "warp-rows4-vec0", "warp-rows4-vec2",
                           "lanes0-rows32-vec1-scan", "lanes3-rows32-vec1-scan", "lanes8-rows4-vec1-filter3"})
    EXPECT_TRUE(refuses("not legal for this spec: ", [&] {
      parse_legal_schedule(RouterSpec{.experts = 63, .top_k = 2}, name);
    })) << name;
}

TEST(Buckets, CoverEveryRowCount) {
  EXPECT_EQ(bucket_of(0), 0U);
  EXPECT_EQ(kBuckets.back().most_rows, kMostRows);
  for (std::size_t bucket = 0; bucket < kBuckets.size(); ++bucket)
    for (const std::int64_t rows : {fewest_rows(bucket), kBuckets[bucket].typical_rows, kBuckets[bucket].most_rows})
      EXPECT_EQ(bucket_of(rows), bucket) << rows;
}

} // namespace
} // namespace moegen::test
