#include "Tuning/Examiner.h"

#include <algorithm>

#include "Check/ArgumentTensors.h"
#include "Common/Assertions.h"
#include "Common/Routers.h"
#include "Compiler/Compiler.h"
#include "Emulator/Emulator.h"
#include "Kernel/Scheduling.h"
#include "Kinds/Router/Spec.h"

namespace moegen::test {
namespace {

// Given a launch's parameters, and a function that makes the launch.
using Meddling = std::function<void(void **parameters, const std::function<void()> &launch)>;

class MeddledKernel final : public LoadedKernel {
public:
  MeddledKernel(std::shared_ptr<const LoadedKernel> sound, Meddling meddling)
      : sound_(std::move(sound)), meddling_(std::move(meddling)) {}

  void launch(unsigned blocks, void **parameters, void *stream) const override {
    meddling_(parameters, [&] { sound_->launch(blocks, parameters, stream); });
  }

private:
  std::shared_ptr<const LoadedKernel> sound_;
  Meddling meddling_;
};

class ExaminerTest : public testing::Test {
protected:
  [[nodiscard]] Examiner examiner_of(std::int64_t rows) const {
    return {spec, emulator, sample_inputs(spec, rows, Sample::Ordinary, 0)};
  }

  [[nodiscard]] Plan meddled(const Meddling &meddling) const {
    return plan_with(spec, schedule, std::make_shared<MeddledKernel>(loaded, meddling));
  }

  [[nodiscard]] std::ptrdiff_t place_of(const std::string &parameter) const {
    return std::ranges::find(kernel.parameters, parameter) - kernel.parameters.begin();
  }

  const RouterSpec spec = {.experts = 8, .top_k = 2};
  const Emulator emulator;
  const Schedule schedule = parse_legal_schedule(spec, "lanes1-rows32-vec4-scan");
  const Kernel kernel = generate_router(spec, schedule);
  const std::shared_ptr<const LoadedKernel> loaded = emulator.load(kernel);
  const Plan sound = plan_with(spec, schedule, loaded);
};

// The larger count is past the number of rows that the reference is asked about.
TEST_F(ExaminerTest, ASkippedLastRowCannotHideBehindAnotherKernelsOutput) {
  for (const std::int64_t rows : {5, 2049}) {
    std::int64_t fewer = rows - 1;
    const Plan skipping = meddled([&](void **parameters, const auto &launch) {
      parameters[place_of("rows")] = &fewer;
      launch();
    });
    Examiner examiner = examiner_of(rows);
    const std::string place = "row " + std::to_string(fewer);
    EXPECT_TRUE(contains(examiner.find_fault(skipping).value_or(""), place));
    EXPECT_EQ(examiner.find_fault(sound), std::nullopt);
    EXPECT_TRUE(contains(examiner.find_fault(skipping).value_or(""), place));
    EXPECT_TRUE(same_bits(examiner.call().outputs(), blank_outputs(sound.signature(), examiner.inputs())));
  }
}

TEST_F(ExaminerTest, ADifferenceInTheLastBitIsAFault) {
  const Plan off_by_a_bit = meddled([&](void **parameters, const auto &launch) {
    launch();
    **static_cast<std::uint32_t **>(parameters[place_of("weights")]) ^= 1;
  });
  Examiner examiner = examiner_of(5);
  EXPECT_EQ(examiner.find_fault(sound), std::nullopt);
  EXPECT_TRUE(contains(examiner.find_fault(off_by_a_bit).value_or(""), "the bits differ"));
  EXPECT_EQ(examiner.find_fault(sound), std::nullopt);
}

} // namespace
} // namespace moegen::test
