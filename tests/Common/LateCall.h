// A launch of any kind whose memory the previous kernel is still to write.
#pragma once

#include <cstdint>
#include <vector>

#include "Tuning/DeviceCall.h"

namespace moegen::test {

struct Copy {
  void *target;
  const void *source;
  std::uint64_t bytes;
};

class LateCall {
public:
  LateCall(const AnySpec &spec, const Device &device, const Tensors &inputs);

  [[nodiscard]] const DeviceCall &call() const { return call_; }
  // The previous kernel's work: it writes every input, and junk over every output.
  [[nodiscard]] const std::vector<Copy> &copies() const { return copies_; }
  // Fills what it is to write with values that give other results than any sample does.
  void spoil() const;

private:
  const Device &device_;
  DeviceCall staged_;
  DeviceCall call_;
  std::vector<Copy> copies_;
};

} // namespace moegen::test
