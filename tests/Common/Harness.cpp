#include "Common/Harness.h"

#include <algorithm>

#include "Common/Assertions.h"
#include "Common/KindCases.h"
#include "Common/Main.h"
#include "Support/Text.h"

namespace moegen::test {
namespace {

// One scenario on one rig.
struct Run {
  const Scenario &scenario;
  Rig &rig;
  std::vector<std::int64_t> rows;
  std::vector<std::int64_t> hazard_rows; // the first few of those
  std::vector<Trial> trials = scenario.trials(rig.device());

  void with_each_trial(const std::function<void(const Trial &)> &work) const {
    for (const Trial &trial : trials) {
      SCOPED_TRACE(trial.name);
      work(trial);
    }
  }

  void at_each_size(const std::function<void(const Trial &, std::int64_t rows)> &work) const {
    for (const std::int64_t count : hazard_rows) {
      SCOPED_TRACE(cat(count, " rows"));
      with_each_trial([&](const Trial &trial) { work(trial, count); });
    }
  }
};

struct Hazard {
  const char *name;
  bool applies;
  std::function<void(const Run &)> expect;
};

// The first schedule must give the reference's answer in every row, and the others its bits.
void expect_agreement(const Run &run) {
  const Spec spec = run.scenario.spec();
  for (const std::int64_t rows : run.rows) {
    for (const auto &[label, inputs] : run.scenario.samples(spec, rows, run.scenario.seed)) {
      SCOPED_TRACE(cat(rows, " rows, ", label));
      const Tensors first = run_plan(run.trials.front().plan, run.rig.device(), inputs);
      const Verdict verdict = check_outputs(spec, inputs, first);
      EXPECT_EQ(verdict.fault.value_or(""), "") << run.trials.front().name;
      EXPECT_TRUE(verdict.fault || verdict.rows == rows) << "the reference checked " << verdict.rows << " rows";
      for (const Trial &trial : std::span(run.trials).subspan(1))
        EXPECT_TRUE(same_bits(run_plan(trial.plan, run.rig.device(), inputs), first)) << trial.name;
    }
  }
}

void expect_no_rows(const Run &run) {
  run.with_each_trial([&](const Trial &trial) {
    for (const Launcher &launch : run.rig.launchers(trial.plan))
      expect_no_rows_work(trial.plan, run.rig.device(), launch);
  });
}

void expect_any_placement(const Run &run) {
  run.at_each_size([&](const Trial &trial, std::int64_t rows) {
    expect_any_placement_works(trial.plan, run.rig.device(), rows, run.scenario.placements);
  });
}

void expect_huge_strides(const Run &run) {
  run.with_each_trial([&](const Trial &trial) {
    expect_huge_strides_work(trial.plan, run.rig.device(), std::bind_front(&Rig::reserve, &run.rig));
  });
}

void expect_late_inputs(const Run &run) {
  run.at_each_size([&](const Trial &trial, std::int64_t rows) {
    const Spec &spec = trial.plan.spec();
    for (const auto &[label, inputs] : run.scenario.late_samples(spec, rows, /*seed=*/4)) {
      SCOPED_TRACE(label);
      run.rig.expect_late_inputs_are_used(trial, LateCall(spec, run.rig.device(), inputs, run.scenario.constants));
    }
  });
}

std::vector<Hazard> hazards_of(const KindCases &cases, const Scenario &scenario, Hardware hardware) {
  const Spec spec = scenario.spec();
  const bool on_gpu = hardware == Hardware::Gpu;
  const bool repeats = on_gpu || scenario.repeated > 0;
  // The emulator's previous kernel only runs at a wait.
  std::vector<Hazard> hazards = {
      {"IsRightUnderEachSchedule", true, expect_agreement},
      {"TakesNoRows", true, expect_no_rows},
      {"TakesAnyPlacement", repeats, expect_any_placement},
      {"TakesOffsetsPast32Bits", repeats && has_strides(spec->signature().listed()), expect_huge_strides},
      {"UsesWhatTheProducerWritesLate", repeats && (on_gpu || spec->uses_pdl()), expect_late_inputs}};
  for (const Promise &promise : cases.promises)
    hazards.push_back({promise.name, repeats && promise.applies(spec), [promise](const Run &run) {
                         run.at_each_size([&](const Trial &trial, std::int64_t rows) {
                           promise.expect(trial.plan, run.rig.device(), rows);
                         });
                       }});
  return hazards;
}

void meet(const Hazard &hazard, const Scenario &scenario, Hardware hardware, std::unique_ptr<Rig> (*make_rig)()) {
  std::unique_ptr<Rig> rig;
  try {
    rig = make_rig();
  } catch (const Error &error) {
    if (error.kind() != ErrorKind::Unavailable)
      throw;
    GTEST_SKIP() << "this test needs a GPU: " << error.what();
  }
  std::vector<std::int64_t> rows = scenario.rows;
  if (hardware == Hardware::Gpu)
    rows.insert(rows.end(), scenario.gpu_rows.begin(), scenario.gpu_rows.end());
  ASSERT_FALSE(rows.empty());
  std::vector<std::int64_t> hazard_rows = rows;
  if (hardware == Hardware::Emulator)
    hazard_rows.resize(std::min(scenario.repeated, rows.size()));
  hazard.expect({scenario, *rig, rows, hazard_rows});
}

} // namespace

void add_scenario_tests(Hardware hardware, std::unique_ptr<Rig> (*make_rig)()) {
  const bool on_gpu = hardware == Hardware::Gpu;
  for (const KindCases &cases : kind_cases()) {
    std::vector<std::pair<std::vector<Hazard>, Scenario>> each;
    for (const Scenario &scenario : on_gpu ? cases.scenarios() : cases.small)
      each.emplace_back(hazards_of(cases, scenario, hardware), scenario);
    // Hazard by hazard, so that tests that run side by side seldom compile the same kernels.
    for (std::size_t i = 0; !each.empty() && i < each.front().first.size(); ++i)
      for (const auto &[hazards, scenario] : each)
        if (hazards[i].applies)
          add_test(cat(cases.kind, on_gpu ? "/GpuScenario" : "/EmulatedScenario"),
                   cat(hazards[i].name, '/', scenario.name),
                   std::bind_front(meet, hazards[i], scenario, hardware, make_rig));
  }
}

} // namespace moegen::test
