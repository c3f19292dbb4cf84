#include "Runtime/Choice.h"

#include <random>

#include "Common/Assertions.h"
#include "Common/ScopedVariable.h"
#include "Kernel/Scheduling.h"
#include "Kinds/Registry.h"
#include "Kinds/Router/Spec.h"
#include "Support/Files.h"

namespace moegen::test {
namespace {

using Records = std::vector<Record>;

class ChoiceTest : public testing::Test {
protected:
  static Record record(const cuda::GpuModel &on, const RouterSpec &of, const std::string &schedule) {
    return {on, Spec(of)->of_kernels(), 1, schedule};
  }

  // At one row.
  static std::string described(const PerBucket<Choice> &chosen) {
    return chosen[0].origin == Origin::Heuristic
               ? "heuristic"
               : std::string(origin_name(chosen[0].origin)) + ' ' + chosen[0].schedule.name();
  }

  [[nodiscard]] std::string chosen(const Records &users, const Records &shipped) const {
    return described(Chooser(spec, users, shipped).choices(gpu));
  }

  // No shipped record is near it.
  const RouterSpec spec = {.experts = 40, .top_k = 5};
  const RouterSpec like_spec = {.experts = 40, .top_k = 5, .guard = Guard::Count};
  const cuda::GpuModel gpu = {"A", {9, 0}, 132};
  const cuda::GpuModel like_gpu = {"B", {9, 0}, 114};
};

TEST_F(ChoiceTest, GoesFromTheUsersToTheShippedToTheNearestToTheHeuristic) {
  const Record users = record(gpu, spec, "warp-rows2-vec1");
  const Record shipped = record(gpu, spec, "warp-rows4-vec1");
  const Record near = record(like_gpu, spec, "warp-rows8-vec1");
  EXPECT_EQ(chosen({near, users}, {shipped}), "user warp-rows2-vec1");
  EXPECT_EQ(chosen({near}, {shipped}), "shipped warp-rows4-vec1");
  EXPECT_EQ(chosen({near}, {}), "nearest warp-rows8-vec1");
  EXPECT_EQ(chosen({}, {record(gpu, like_spec, "warp-rows8-vec1")}), "nearest warp-rows8-vec1");
  EXPECT_EQ(Chooser(spec, {}, {}).schedules(gpu), heuristic_schedules(spec));
}

TEST_F(ChoiceTest, TheNearerOfTwoWinsInEitherOrder) {
  const Record nearer = record(like_gpu, spec, "warp-rows2-vec1");
  const Record farther = record({"C", {9, 0}, 96}, spec, "warp-rows4-vec1");
  EXPECT_EQ(chosen({nearer, farther}, {}), "nearest warp-rows2-vec1");
  EXPECT_EQ(chosen({farther}, {nearer}), "nearest warp-rows2-vec1");
}

TEST_F(ChoiceTest, RecordsFromFarAwayAreIgnored) {
  for (const Record &far : {record({"A", {10, 0}, 132}, spec, "warp-rows2-vec1"),
                            record({"A", {9, 0}, 16}, spec, "warp-rows2-vec1"), // a partition of the same card
                            record(gpu, {.experts = 80, .top_k = 5}, "warp-rows2-vec1"),
                            record(gpu, {.experts = 40, .top_k = 5, .score = "sigmoid"}, "warp-rows2-vec1")})
    EXPECT_EQ(chosen({far}, {}), "heuristic");
}

TEST_F(ChoiceTest, ARecordIsOwnToTheBucketOfItsRowsAndNoOther) {
  for (std::size_t bucket = 0; bucket < kBuckets.size(); ++bucket) {
    for (const std::int64_t rows : {fewest_rows(bucket), kBuckets[bucket].most_rows}) {
      const PerBucket<Choice> all =
          Chooser(spec, Records{{gpu, Spec(spec)->of_kernels(), rows, "warp-rows2-vec1"}}, {}).choices(gpu);
      EXPECT_EQ(all[bucket].origin, Origin::User) << rows;
      EXPECT_EQ(std::ranges::count(all, Origin::User, &Choice::origin), 1) << rows;
    }
  }
}

TEST_F(ChoiceTest, ABucketWithNoRecordBorrowsOneFromWithinADoubling) {
  const auto at = [&](std::int64_t rows, const char *name) {
    return Record{gpu, Spec(spec)->of_kernels(), rows, name};
  };
  const Records records = {at(4096, "warp-rows4-vec1"), at(1024, "warp-rows2-vec1"), at(512, "warp-rows1-vec1")};
  const PerBucket<Choice> all = Chooser(spec, records, {}).choices(gpu);
  for (const auto &[rows, name] : {std::pair(256, "warp-rows1-vec1"),
                                   {512, "warp-rows1-vec1"},
                                   {2048, "warp-rows2-vec1"},
                                   {8192, "warp-rows4-vec1"}})
    EXPECT_EQ(all[bucket_of(rows)].schedule.name(), name) << rows;
  EXPECT_EQ(all[bucket_of(128)].origin, Origin::Heuristic);
  EXPECT_EQ(all[bucket_of(16384)].origin, Origin::Heuristic);
}

TEST_F(ChoiceTest, AFusedTileTakesNoRecordOfTheRouterAlone) {
  RouterSpec gated = spec;
  gated.hidden_size = 2048;
  RouterSpec sorted = gated;
  sorted.sort = Sort::Blocks;
  Records records;
  for (const std::int64_t rows : {1024, 16384})
    records.push_back({gpu, Spec(spec)->of_kernels(), rows, "warp-rows2-vec1"});
  const auto name = [&](const RouterSpec &of, std::int64_t rows) {
    return Chooser(of, records, {}).choices(gpu)[bucket_of(rows)].schedule.name();
  };
  EXPECT_TRUE(contains(name(gated, 1024), "+warp-rows2-vec1"));
  EXPECT_TRUE(contains(name(gated, 16384), "-fused+lanes"));

  const std::string tuned = "tiles-experts64-rows64-fused+warp-rows4-vec1";
  records.push_back({gpu, Spec(gated)->of_kernels(), 16384, tuned});
  EXPECT_TRUE(contains(name(sorted, 16384), tuned));
}

TEST_F(ChoiceTest, AnIllegalScheduleGivesAWarningAndTheHeuristic) {
  for (const char *name : {"warp-rows999-vec1", "from-a-later-release"}) {
    testing::internal::CaptureStderr();
    EXPECT_EQ(chosen({record(gpu, spec, name)}, {}), "heuristic");
    EXPECT_TRUE(contains(testing::internal::GetCapturedStderr(), name));
  }
}

TEST_F(ChoiceTest, ANearRecordIsMadeLegalOrSkippedInSilence) {
  const Records records = {record(gpu, spec, "warp-rows2-vec2-late")};
  testing::internal::CaptureStderr();
  EXPECT_EQ(described(Chooser(RouterSpec{.experts = 40, .top_k = 5, .pdl = false}, records, {}).choices(gpu)),
            "nearest warp-rows2-vec2");
  EXPECT_EQ(described(Chooser(RouterSpec{.experts = 41, .top_k = 5}, records, {}).choices(gpu)), "heuristic");
  EXPECT_EQ(testing::internal::GetCapturedStderr(), "");
}

TEST_F(ChoiceTest, TuningCanBeTurnedOff) {
  const TemporaryFolder folder;
  const ScopedVariable cache("MOEGEN_CACHE_DIR", folder.path());
  RecordStore().save(record(gpu, spec, "warp-rows2-vec1"));
  for (const auto &[setting, expected] : {std::pair("on", "user warp-rows2-vec1"), {"off", "heuristic"}}) {
    const ScopedVariable tuning("MOEGEN_TUNING", setting);
    EXPECT_EQ(described(Chooser(spec).choices(gpu)), expected);
  }
  const ScopedVariable tuning("MOEGEN_TUNING", "maybe");
  EXPECT_TRUE(refuses("MOEGEN_TUNING must be on or off", [&] { const Chooser chooser(spec); }));
}

TEST_F(ChoiceTest, PossibleCoversEveryGpuThatRunsTheArchitecture) {
  std::vector<cuda::GpuModel> gpus;
  for (const cuda::Arch arch : {cuda::Arch{8, 0}, {8, 9}, {9, 0}})
    for (const int multiprocessors : {0, 60, 108, 132})
      gpus.push_back({"A", arch, multiprocessors});
  const std::array specs = {spec, like_spec, RouterSpec{.experts = 40, .top_k = 6}};
  const std::vector<Schedule> legal = legal_schedules(spec);

  for (unsigned seed = 0; seed < 10; ++seed) {
    std::mt19937 random(seed);
    const auto any = [&](const auto &choices) { return choices[random() % choices.size()]; };
    Records records;
    while (records.size() < 80)
      records.push_back(
          {any(gpus), Spec(any(specs))->of_kernels(), any(typical_rows(RouterSpec())), any(legal).name()});
    const Chooser chooser(spec, std::span(records).first(40), std::span(records).last(40));
    for (const cuda::GpuModel &model : gpus) {
      const PerBucket<std::set<Schedule>> possible = chooser.possible({model.arch.major, 0});
      const PerBucket<Schedule> chosen = chooser.schedules(model);
      for (std::size_t bucket = 0; bucket < chosen.size(); ++bucket)
        EXPECT_TRUE(possible[bucket].contains(chosen[bucket])) << chosen[bucket].name() << " with seed " << seed;
    }
  }
}

TEST_F(ChoiceTest, PossibleLeavesOutWhatCannotBeChosen) {
  const Records records = {record(gpu, spec, "warp-rows2-vec1"), record(gpu, like_spec, "warp-rows8-vec1"),
                           record({"C", {8, 0}, 108}, spec, "warp-rows8-vec2")};
  PerBucket<std::set<Schedule>> expected = Chooser(spec, {}, {}).possible(gpu.arch);
  expected[0].insert(parse_legal_schedule(spec, "warp-rows2-vec1"));
  EXPECT_EQ(Chooser(spec, records, {}).possible(gpu.arch), expected);
}

} // namespace
} // namespace moegen::test
