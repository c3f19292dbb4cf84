// Awkward places in memory for any kernel's tensors.
#pragma once

#include <cstdint>
#include <functional>
#include <memory>

#include "Runtime/Plan.h"

namespace moegen::test {

// In elements.
struct Placement {
  int input_offset = 0; // from an aligned address
  int output_offset = 0;
  int gap = 0; // between the rows of the tensors that have a stride
};

inline constexpr std::int64_t kHugeStrideRows = 3;

using Launcher = std::function<void(const Frame &)>;

bool has_strides(const std::vector<Argument> &arguments);

// The tensors start one element off, have gaps between their rows if they can, and then lie as `more` says. The outputs
// must be as when packed, and no byte may change of an input, or beside an output or the workspace.
void expect_any_placement_works(const Plan &plan, const Device &device, std::int64_t rows,
                                const std::vector<Placement> &more);

// A few rows, 2^30 elements apart, for each tensor that has a stride. `reserve` gives device memory, of which little is
// touched.
void expect_huge_strides_work(const Plan &plan, const Device &device,
                              const std::function<std::shared_ptr<void>(std::size_t bytes)> &reserve);

// With null pointers, nothing fails. With the pointers of totals, they become 0.
void expect_no_rows_work(const Plan &plan, const Device &device, const Launcher &launch);

} // namespace moegen::test
