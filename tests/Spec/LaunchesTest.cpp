#include "Spec/Launches.h"

#include "Common/Assertions.h"

namespace moegen::test {
namespace {

using Tasks = std::vector<Task>;

Tasks tasks_of(const AnySpec &spec, std::string_view schedule, std::int64_t rows) {
  Tasks tasks;
  for (const Launch &launch : launches_of(spec, parse_legal_schedule(spec, schedule), rows))
    tasks.push_back(launch.task);
  return tasks;
}

TEST(Launches, ARouterSwitchesKernelsAtTheStatedRows) {
  const RouterSpec spec = {.experts = 64, .top_k = 8, .hidden_size = 1024, .sort = Sort::Blocks};
  const char *schedule = "gate-experts16-rows8-warps8+warp-rows4-vec1+sort-threads128-tiles16-recount-fused8";
  EXPECT_EQ(tasks_of(spec, schedule, 0), Tasks{Task::Sort});
  EXPECT_EQ(tasks_of(spec, schedule, 8), (Tasks{Task::ProjectParts, Task::Route}));
  for (const int rows : {9, 64})
    EXPECT_EQ(tasks_of(spec, schedule, rows), (Tasks{Task::ProjectParts, Task::Route, Task::Sort}));
  for (const int rows : {65, 4096})
    EXPECT_EQ(tasks_of(spec, schedule, rows), (Tasks{Task::Route, Task::Sort}));
  EXPECT_EQ(tasks_of(SortSpec{8, 2}, "sort-threads128-tiles16-few4", 4), Tasks{Task::SortFew});
  EXPECT_EQ(tasks_of(spec, schedule, 4097), (Tasks{Task::Route, Task::Count, Task::Sort}));
}

TEST(Launches, AGateAloneAddsItsPartsOnlyIfThereAreSeveral) {
  const GateSpec spec = {.experts = 64, .hidden_size = 1024};
  EXPECT_EQ(tasks_of(spec, "gate-experts16-rows8-warps8", 1), Tasks{Task::Project});
  EXPECT_EQ(tasks_of(spec, "gate-experts16-rows8-warps4", 1), (Tasks{Task::ProjectParts, Task::AddParts}));
}

TEST(Launches, EveryExtremeSpecHasLegalSchedulesWhoseNamesReadBack) {
  for (const AnySpec &spec : std::vector<AnySpec>{
           GateSpec{1, 8}, GateSpec{4096, 1 << 20}, GateSpec{4096, 1 << 20, DType::F16, DType::F32}, SortSpec{1, 1},
           SortSpec{4096, 128, Sort::Ragged}, ActivationSpec{.width = 1}, ActivationSpec{.width = 1 << 24},
           RouterSpec{.experts = 4096, .top_k = 64, .hidden_size = 8192, .sort = Sort::Ragged}})
    for (const Schedule &schedule : heuristic_schedules(spec))
      EXPECT_TRUE(parse_legal_schedule(spec, schedule.name()) == schedule) << schedule.name();
}

TEST(Launches, IllegalSchedulesAreRefusedWithTheReason) {
  const auto refused = [](const AnySpec &spec, const char *name, const char *reason) {
    return refuses(reason, [&] { parse_legal_schedule(spec, name); });
  };
  EXPECT_TRUE(refused(GateSpec{8, 8192}, "gate-experts16-rows8-warps2", "more than 16 parts"));
  EXPECT_TRUE(refused(GateSpec{8, 8192, DType::BF16, DType::F32}, "gate-experts16-rows8-warps8", "an f32 gate"));
  EXPECT_TRUE(refused(SortSpec{8, 2}, "sort-threads128-tiles16-fused4", "no router to fuse"));
  EXPECT_TRUE(refused(SortSpec{8, 2}, "sort-threads128", "is not of the form"));
  EXPECT_TRUE(refused(ActivationSpec{.width = 6}, "act-threads128-vec4-unroll1-blocks1024", "divides width"));
  EXPECT_TRUE(refused(RouterSpec{.experts = 8, .top_k = 2, .sort = Sort::Blocks}, "warp-rows4-vec1", "the same parts"));
}

} // namespace
} // namespace moegen::test
