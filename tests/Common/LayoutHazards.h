// Awkward layouts in memory, which must work on every device.
#pragma once

#include <cstdint>
#include <functional>

#include "Runtime/Device.h"
#include "moegen/router.h"

namespace moegen::test {

inline constexpr std::int64_t kHugeStride = std::int64_t{1} << 30;

// 60 experts: vector loads are legal, and lanes are left over.
RouterSpec awkward_spec(DType logits_dtype);

struct LayoutHazards {
  const RouterSpec &spec;
  const Device &device;
  std::function<void(const RouteArgs &)> launch;

  // Strides of 64 and 61 with 1e30 in the gap, and pointers that are one element off.
  void expect_strides_are_honoured() const;
  // `memory` is the device's, of huge_stride_bytes().
  void expect_huge_stride_is_honoured(void *memory) const;
  void expect_only_outputs_are_written() const;
};

std::size_t huge_stride_bytes(const RouterSpec &spec);

} // namespace moegen::test
