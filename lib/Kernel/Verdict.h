// What a check of a kernel's outputs finds.
#pragma once

#include <algorithm>
#include <cstdint>
#include <optional>
#include <string>
#include <vector>

namespace moegen {

struct Verdict {
  std::optional<std::string> fault; // the first one
  std::int64_t rows = 0;            // that were checked
  std::int64_t near_ties = 0;       // rows whose ids differ from float64's, within the promised margin
  double weight_error = 0;          // the largest, relative: of weights, or of a lone gate's or activation's results
};

// Up to `most` rows, evenly spread, the first and last among them.
inline std::vector<std::int64_t> spread_rows(std::int64_t rows, std::int64_t most) {
  std::vector<std::int64_t> chosen(std::min(rows, most));
  for (std::int64_t i = 0; i < std::ssize(chosen); ++i)
    chosen[i] = i * (rows - 1) / std::max<std::int64_t>(std::ssize(chosen) - 1, 1);
  return chosen;
}

} // namespace moegen
