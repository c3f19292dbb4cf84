// The inputs are junk until the first thread reaches the wait.
#include "Common/Assertions.h"
#include "Common/Features.h"
#include "Common/LateInputs.h"
#include "Common/Routers.h"
#include "Compiler/Compiler.h"
#include "Emulator/Sanitized.h"
#include "Support/Text.h"

namespace moegen::test {
namespace {

class EmulatedPdl : public testing::Test {
protected:
  [[nodiscard]] Plan prepare(const RouterSpec &spec, const Schedule &schedule, const Kernel &kernel) const {
    return plan_with(spec, schedule, emulator_.load(kernel));
  }

  testing::AssertionResult routes_late_inputs_right(const Plan &plan, bool all_padding) {
    const auto &spec = std::get<RouterSpec>(plan.spec());
    const Tensors inputs = guarded_inputs(spec, all_padding);
    const DeviceCall call(spec, emulator_, inputs);
    spoil_inputs(spec, emulator_, call, inputs);
    waits = 0;
    produce_ = [&] {
      for (const std::string &name : buffer_names(spec))
        if (const auto input = inputs.find(name); input != inputs.end())
          emulator_.copy(call.address(name), input->second.bytes.data(), input->second.bytes.size());
    };
    plan.launch(call.args(), nullptr);
    return routes_right(spec, inputs, call.outputs());
  }

  unsigned waits = 0;

private:
  std::function<void()> produce_;
  Emulator emulator_ = sanitized_emulator([this] {
    if (waits++ == 0)
      produce_();
  });
};

TEST_F(EmulatedPdl, EveryThreadWaitsBeforeItReads) {
  const RouterSpec spec = spec_with_every_input(Guard::Count);
  const std::int64_t rows = guarded_inputs(spec, false).at("logits").shape.front();
  for (const Schedule &schedule : one_of_each_family(spec)) {
    const Kernel kernel = generate_router(spec, schedule);
    const Plan plan = prepare(spec, schedule, kernel);
    for (const bool all_padding : {false, true}) {
      EXPECT_TRUE(routes_late_inputs_right(plan, all_padding)) << schedule.name();
      EXPECT_EQ(waits, kernel.grid.blocks(rows) * kernel.threads) << schedule.name();
    }
  }
}

TEST_F(EmulatedPdl, NoFeatureReadsBeforeTheWait) {
  for (const Feature &feature : kFeatures) {
    const RouterSpec spec = RouterSpec::from_json(feature.spec);
    const Kernel kernel = generate_router(spec, legal_schedules(spec).front());
    EXPECT_TRUE(routes_late_inputs_right(prepare(spec, legal_schedules(spec).front(), kernel), false)) << feature.name;
  }
}

TEST_F(EmulatedPdl, AWaitAfterTheLoadsIsNoticed) {
  const RouterSpec spec = spec_with_every_input(Guard::Count);
  Kernel kernel = generate_router(spec, legal_schedules(spec).front());
  const std::string wait = "moe::pdl_wait();";
  kernel.source = replace_all(kernel.source, wait, "");
  kernel.source.insert(kernel.source.find(';', kernel.source.rfind("moe::load_logits")) + 1, wait);
  EXPECT_FALSE(routes_late_inputs_right(prepare(spec, legal_schedules(spec).front(), kernel), true));
  EXPECT_GT(waits, 0U);
}

} // namespace
} // namespace moegen::test
