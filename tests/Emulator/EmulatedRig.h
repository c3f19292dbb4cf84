#pragma once

#include <sys/mman.h>

#include <new>
#include <utility>

#include "Common/Harness.h"
#include "Emulator/Sanitized.h"

namespace moegen::test {

class EmulatedRig final : public Rig {
public:
  [[nodiscard]] const Device &device() const override { return emulator_; }

  // Only the pages that are touched take memory.
  [[nodiscard]] std::shared_ptr<void> reserve(std::size_t bytes) const override {
    void *memory = ::mmap(nullptr, bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    if (memory == MAP_FAILED)
      throw std::bad_alloc();
    return {memory, [bytes](void *start) { ::munmap(start, bytes); }};
  }

  [[nodiscard]] std::vector<Launcher> launchers(const Plan &plan) const override {
    return {[&plan](const Frame &frame) { plan.launch(frame, nullptr); }};
  }

  // The memory is junk until the first thread reaches a wait. Gives how many reached one.
  std::int64_t launch_early(const Plan &plan, const LateCall &late) {
    late.spoil();
    pending_ = late.copies();
    waits_ = 0;
    plan.launch(late.frame(), nullptr);
    return waits_;
  }

  void expect_late_inputs_are_used(const Trial &trial, const LateCall &late) override {
    const std::int64_t rows = late.frame().rows();
    std::int64_t threads = 0;
    for (const Launch &launch : launches_of(trial.plan.spec(), trial.schedules[bucket_of(rows)], rows))
      threads += trial.plan.signature().placed(launch.blocks).in(late.frame()) * launch.threads;
    EXPECT_EQ(launch_early(trial.plan, late), threads) << "every thread of every kernel must wait";
    EXPECT_TRUE(late.is_right());
  }

private:
  std::vector<Copy> pending_;
  std::int64_t waits_ = 0;
  Emulator emulator_ = sanitized_emulator([this] {
    ++waits_;
    for (const Copy &copy : std::exchange(pending_, {}))
      emulator_.copy(copy.target, copy.source, copy.bytes);
  });
};

} // namespace moegen::test
