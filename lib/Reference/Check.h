// Judges a router's outputs against the float64 reference.
#pragma once

#include <cstdint>
#include <limits>
#include <optional>
#include <string>

#include "Tensor/Tensor.h"

namespace moegen {

struct Verdict {
  std::optional<std::string> fault; // the first one
  std::int64_t rows = 0;            // that were checked
  std::int64_t near_ties = 0;       // rows whose ids differ from float64's, within the promised margin
  double weight_error = 0;          // the largest, relative
};

// Checks up to `most_rows` rows, evenly spread, the first and last among them.
Verdict check_outputs(const RouterSpec &spec, const Tensors &inputs, const Tensors &outputs,
                      std::int64_t most_rows = std::numeric_limits<std::int64_t>::max());

} // namespace moegen
