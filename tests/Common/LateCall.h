// A launch of any kind whose memory the previous kernel is still to write.
#pragma once

#include <cstdint>
#include <vector>

#include <gtest/gtest.h>

#include "Tuning/DeviceCall.h"

namespace moegen::test {

struct Copy {
  void *target;
  const void *source;
  std::uint64_t bytes;
};

class LateCall {
public:
  // The inputs that `constants` names are right from the start.
  LateCall(const Spec &spec, const Device &device, const Tensors &inputs,
           const std::vector<std::string> &constants = {});

  [[nodiscard]] const Frame &frame() const { return call_.frame(); }
  // The previous kernel's work: it writes every input, and junk over every output.
  [[nodiscard]] const std::vector<Copy> &copies() const { return copies_; }
  // Fills what it is to write with values that give other results than any sample does.
  void spoil() const;
  // Waits for the device.
  [[nodiscard]] testing::AssertionResult is_right() const;

private:
  Spec spec_;
  const Device &device_;
  Tensors inputs_;
  DeviceCall staged_;
  DeviceCall call_;
  std::vector<Copy> copies_;
  std::vector<std::pair<void *, std::string>> junk_;
  mutable std::optional<Tensors> right_outputs_; // so that replays need no more of the slow reference
};

} // namespace moegen::test
