#include "Common/Routers.h"
#include "Common/ScopedVariable.h"
#include "Compiler/Compiler.h"
#include "Gpu/GpuTest.h"
#include "Kernel/Scheduling.h"
#include "Runtime/Choice.h"
#include "Support/Files.h"
#include "Tuning/Workbench.h"
#include "moegen/c_api.h"

namespace moegen::test {
namespace {

class GpuTune : public GpuTest {
protected:
  static constexpr std::array<std::int64_t, 2> kRows = {1, 1024};

  // Gives the messages of progress.
  static std::vector<std::string> tune_from_c(const RouterSpec &spec, double budget_seconds) {
    using Messages = std::vector<std::string>;
    Messages messages;
    const moegen_tune_options options = {
        .struct_size = sizeof(moegen_tune_options),
        .rows = kRows.data(),
        .row_count = kRows.size(),
        .budget_seconds = budget_seconds,
        .progress = [](const char *message, void *list) { static_cast<Messages *>(list)->emplace_back(message); },
        .progress_context = &messages};
    moegen_spec *c_spec = nullptr;
    EXPECT_EQ(moegen_spec_from_json(spec.to_json().c_str(), &c_spec), MOEGEN_OK) << moegen_last_error();
    EXPECT_EQ(moegen_tune(c_spec, 0, &options), MOEGEN_OK) << moegen_last_error();
    moegen_spec_destroy(c_spec);
    return messages;
  }

  [[nodiscard]] bool is_cached(const RouterSpec &spec, const Schedule &schedule) const {
    return CubinCache().find(cubin_key(generate_router(spec, schedule), gpu().model().arch)).has_value();
  }

  const TemporaryFolder folder;
  const ScopedVariable cache_variable{"MOEGEN_CACHE_DIR", folder.path()};
};

TEST_F(GpuTune, SavesRecordsThatTheNextPrepareUses) {
  const RouterSpec spec = {.experts = 6, .top_k = 2};
  const std::vector<std::string> messages = tune_from_c(spec, 300);
  ASSERT_EQ(messages.size(), kRows.size());
  const PerBucket<Choice> chosen = Chooser(spec).choices(gpu().model());
  for (std::size_t i = 0; i < kRows.size(); ++i) {
    const Choice &choice = chosen[bucket_of(kRows[i])];
    EXPECT_EQ(choice.origin, Origin::User);
    EXPECT_TRUE(contains(messages[i], choice.schedule.name()));
    EXPECT_TRUE(is_cached(spec, choice.schedule));
  }

  // The winner may be the heuristic's choice, so only another schedule shows that preparing reads the record.
  const Schedule unlikely = variations(spec, {}, RouteSchedule::space(), 1).back();
  ASSERT_FALSE(is_cached(spec, unlikely));
  Record record = RecordStore().all().at(0);
  record.schedule = unlikely.name();
  RecordStore().save(record);
  const Router router({.experts = 6, .top_k = 2, .scale = 3}, 0);
  EXPECT_TRUE(is_cached(spec, unlikely));
  for (const std::int64_t rows : kRows)
    EXPECT_TRUE(routes_samples_right(router, rows));
}

TEST_F(GpuTune, ASpentBudgetKeepsWhatWasFound) {
  const std::vector<std::string> messages = tune_from_c({.experts = 5, .top_k = 2}, 1e-9);
  EXPECT_TRUE(contains(messages.at(1), "1024 rows and more were not tuned"));
  EXPECT_EQ(RecordStore().all().size(), 1U);
}

class CountedKernel final : public LoadedKernel {
public:
  explicit CountedKernel(std::shared_ptr<const LoadedKernel> kernel) : kernel_(std::move(kernel)) {}

  void launch(unsigned blocks, void **parameters, void *stream) const override {
    ++launches;
    kernel_->launch(blocks, parameters, stream);
  }

  mutable int launches = 0;

private:
  std::shared_ptr<const LoadedKernel> kernel_;
};

TEST_F(GpuTune, TimesReplaysOfGraphsAndNoLaunchFromTheHost) {
  const RouterSpec spec = {.experts = 5, .top_k = 1};
  const Kernel kernel = generate_router(spec, legal_schedules(spec).front());
  const auto counted = std::make_shared<CountedKernel>(gpu().load(kernel));
  const Plan plan = plan_with(spec, legal_schedules(spec).front(), counted);
  const Workbench bench(spec, gpu(), {16, Predecessor::EarlyProducer});
  const std::array graphs = {bench.capture(plan), bench.capture(plan)};
  const std::vector<std::vector<double>> samples = bench.sample(graphs, 3);
  EXPECT_EQ(counted->launches, 2 * Workbench::kLaunches);
  ASSERT_EQ(samples.size(), 2U);
  EXPECT_EQ(samples[1].size(), 3U);
}

} // namespace
} // namespace moegen::test
