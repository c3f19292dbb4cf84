#pragma once

#include "Common/Harness.h"
#include "Cuda/Stream.h"
#include "Gpu/LateProducer.h"
#include "Runtime/Gpu.h"

namespace moegen::test {

// Device 0.
class GpuRig final : public Rig {
public:
  [[nodiscard]] const Device &device() const override { return gpu_; }
  [[nodiscard]] std::shared_ptr<void> reserve(std::size_t bytes) const override { return gpu_.allocate(bytes); }

  // On a stream, and in a capture.
  [[nodiscard]] std::vector<Launcher> launchers(const Plan &plan) const override {
    const Launcher direct = [this, &plan](const Frame &frame) { plan.launch(frame, stream_.handle()); };
    const Launcher captured = [this, direct](const Frame &frame) {
      const cuda::Owned graph = stream_.capture([&] { direct(frame); });
      stream_.replay(graph);
      stream_.synchronize();
    };
    return {direct, captured};
  }

  // Whether each of several replays is right. In a graph, no delay on the host can keep the kernels from overlapping.
  [[nodiscard]] testing::AssertionResult uses_late_inputs(const Plan &plan, const LateCall &late) const {
    constexpr int kReplays = 5;
    const LateProducer producer(gpu_);
    const cuda::Owned graph = stream_.capture([&] {
      producer.launch(late.copies(), stream_.handle());
      plan.launch(late.frame(), stream_.handle());
    });
    for (int replay = 0; replay < kReplays; ++replay) {
      late.spoil();
      stream_.replay(graph);
      if (testing::AssertionResult result = late.is_right(); !result)
        return result << " (replay " << replay << ')';
    }
    return testing::AssertionSuccess();
  }

  void expect_late_inputs_are_used(const Trial &trial, const LateCall &late) override {
    EXPECT_TRUE(uses_late_inputs(trial.plan, late));
  }

private:
  Gpu gpu_{0};
  cuda::Stream stream_{gpu_.context()};
};

} // namespace moegen::test
