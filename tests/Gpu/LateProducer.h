#pragma once

#include <span>

#include "Common/LateCall.h"

namespace moegen::test {

// A kernel that lets the next one start at once, sleeps for 100 us, and only then makes its copies.
class LateProducer {
public:
  explicit LateProducer(const Device &gpu);

  void launch(std::span<const Copy> copies, void *stream) const;

private:
  std::shared_ptr<const LoadedKernel> kernel_;
};

} // namespace moegen::test
