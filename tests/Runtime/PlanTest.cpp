#include "Runtime/Plan.h"

#include <mutex>

#include "Common/Assertions.h"
#include "Common/Routers.h"
#include "Compiler/Compiler.h"
#include "Kernel/Scheduling.h"
#include "Kinds/Router/Chain.h"
#include "Kinds/Router/Schedule.h"
#include "Kinds/Sort/Spec.h"
#include "Runtime/Frames.h"
#include "moegen/router.h"

namespace moegen::test {
namespace {

// Records what is loaded and launched, and runs nothing.
class RecordingDevice final : public Device {
public:
  using Launch = std::pair<std::string, unsigned>; // the source, and the number of blocks

  [[nodiscard]] std::shared_ptr<const LoadedKernel> load(const Kernel &kernel) const override {
    const std::scoped_lock lock(mutex_);
    ++loads;
    return std::make_shared<Recorder>(kernel.source, launches);
  }
  [[nodiscard]] std::shared_ptr<void> allocate(std::size_t /*bytes*/) const override {
    throw std::logic_error("a plan must not allocate");
  }
  void copy(void * /*target*/, const void * /*source*/, std::size_t /*bytes*/) const override {
    throw std::logic_error("a plan must not copy");
  }

  mutable std::size_t loads = 0;
  mutable std::vector<Launch> launches;

private:
  class Recorder final : public LoadedKernel {
  public:
    Recorder(std::string source, std::vector<Launch> &launches) : source_(std::move(source)), launches_(launches) {}
    void launch(unsigned blocks, void ** /*parameters*/, void * /*stream*/) const override {
      launches_.emplace_back(source_, blocks);
    }

  private:
    std::string source_;
    std::vector<Launch> &launches_;
  };

  mutable std::mutex mutex_;
};

TEST(Plan, LoadsEachKernelOnceAndLaunchesTheOneOfTheBucket) {
  const RouterSpec spec = {.experts = 2, .top_k = 1};
  const std::array choices = {legal_schedules(spec).front(), legal_schedules(spec).back()};
  PerBucket<Schedule> schedules;
  for (std::size_t bucket = 0; bucket < schedules.size(); ++bucket)
    schedules[bucket] = choices[bucket % 2];
  const RecordingDevice device;
  const Plan plan(spec, device, schedules);
  EXPECT_EQ(device.loads, 2U);

  const std::int64_t most = fewest_rows(kBuckets.size() - 1);
  std::vector<float> memory(4 * most);
  for (std::size_t bucket = 0; bucket < schedules.size(); ++bucket) {
    const Kernel kernel = generate_router(spec, schedules[bucket]);
    for (const std::int64_t rows : {fewest_rows(bucket), std::min(kBuckets[bucket].most_rows, most)}) {
      device.launches.clear();
      const RouteArgs args = {
          .rows = rows, .logits = memory.data(), .weights = &memory[2 * most], .ids = &memory[3 * most]};
      plan.launch(frame_of(plan, args), {});
      ASSERT_EQ(device.launches.size(), 1U);
      EXPECT_TRUE(device.launches[0].first == kernel.source) << rows << " rows";
      EXPECT_EQ(device.launches[0].second, (rows - 1) / route_of(schedules[bucket]).rows_per_block + 1);
    }
  }
  EXPECT_EQ(device.loads, 2U);
}

TEST(Plan, NoRowsLaunchNothing) {
  const RouterSpec spec = RouterSpec::from_model("mixtral");
  const RecordingDevice device;
  const Plan plan(spec, device, heuristic_schedules(spec));
  plan.launch(frame_of(plan, RouteArgs()), nullptr);
  EXPECT_TRUE(device.launches.empty());
}

TEST(Plan, KnowsWhichRowCountsUseTheWorkspace) {
  const SortSpec spec = {.experts = 64, .top_k = 2};
  const RecordingDevice device;
  const Plan plan(spec, device, parse_legal_schedule(spec, "sort-threads256-tiles32-few4"));
  EXPECT_FALSE(plan.uses_workspace(4));
  EXPECT_TRUE(plan.uses_workspace(5));
}

TEST(Plan, WorkspaceIsEnoughForEverySmallerLaunch) {
  const RouterSpec spec = {.experts = 64, .top_k = 2, .hidden_size = 4096, .sort = Sort::Blocks};
  const auto workspace_bytes = [](const Spec &of, std::int64_t rows) { return of->signature().workspace_bytes(rows); };
  for (const std::int64_t rows : {0, 1, 64, 65, 4096, 1 << 20}) {
    EXPECT_LE(workspace_bytes(without_gate(spec), rows), workspace_bytes(spec, rows)) << rows;
    EXPECT_LE(workspace_bytes(spec, rows), workspace_bytes(spec, rows + 1)) << rows;
  }
  EXPECT_GT(workspace_bytes(spec, 1), 0U);
  EXPECT_EQ(workspace_bytes(RouterSpec{.experts = 64, .top_k = 2}, kMostRows), 0U);
}

} // namespace
} // namespace moegen::test
