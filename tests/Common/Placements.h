// Awkward places in memory for any kernel's tensors.
#pragma once

#include <cstdint>
#include <functional>
#include <memory>

#include "Runtime/Plan.h"

namespace moegen::test {

// Every tensor in turn has gaps between its rows, if it can, and starts one element off. The outputs must be as when
// packed, and no byte around them, around the workspace or of an input may change.
void expect_any_placement_works(const Plan &plan, const Device &device, std::int64_t rows);

// Three rows, 2^30 elements apart, for each tensor that has a stride. `reserve` gives device memory, of which little is
// touched.
void expect_huge_strides_work(const Plan &plan, const Device &device,
                              const std::function<std::shared_ptr<void>(std::size_t bytes)> &reserve);

// With null pointers, nothing fails. With a sort's pointers, its totals become 0.
void expect_no_rows_work(const Plan &plan, const Device &device, const std::function<void(const BoundArgs &)> &launch);

} // namespace moegen::test
