// What the references of gradients and losses share: sums, softmaxes, and outputs whose elements are estimates.
#pragma once

#include <functional>
#include <string>
#include <vector>

#include "Check/Slope.h"
#include "Kernel/Verdict.h"
#include "Tensor/Tensor.h"

namespace moegen {

using Estimates = std::vector<Estimate>;

// In any order in which no term goes through more than `depth` additions. By default, that is as a warp adds them.
Estimate sum_of(const Estimates &terms, double depth);
inline Estimate sum_of(const Estimates &terms) { return sum_of(terms, 8 + static_cast<double>(terms.size()) / 32); }

// exp(z - top), where the values equal to an infinite top get 1.
Estimate exp_below(Estimate z, double top);
// A score as a router weighs it: NaN is 0, and nothing is beyond 2^119.
Estimate finite_score(const Expression &function, Estimate x);
// 0 where that cuts the function off, or it has no finite slope.
Estimate smooth_slope(const Expression &function, Estimate x);

// One row of each output, by its name.
using EstimatedRow = std::vector<std::pair<std::string, Estimates>>;
using EstimatedRows = std::function<EstimatedRow(std::int64_t row)>;

Tensors write_estimates(const EstimatedRows &expected, std::int64_t rows, Tensors outputs);
// Where an error is infinite, any result passes, unless it is a NaN that is not `may_be_nan`.
Verdict check_estimates(const EstimatedRows &expected, const std::vector<std::int64_t> &rows, const Tensors &outputs,
                        bool may_be_nan);

} // namespace moegen
