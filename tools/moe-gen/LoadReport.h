// How evenly a batch was routed.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "Support/Json.h"
#include "Tensor/Tensor.h"

namespace moegen::tool {

struct LoadReport {
  std::vector<std::int64_t> experts; // routed columns for each final id
  std::vector<std::int64_t> ranks;   // the same for equal, contiguous shares of them; empty if not asked for

  LoadReport(const RouterSpec &spec, const Tensors &inputs, const Tensors &outputs, std::optional<int> rank_count);

  [[nodiscard]] std::string text() const;
  [[nodiscard]] Json json() const;
};

} // namespace moegen::tool
