// Numbers, as messages and reports give them.
#pragma once

#include <cmath>
#include <concepts>
#include <iomanip>

#include "Support/Text.h"

namespace moegen {

// "1 row" and "2 rows". `plural` is for a noun that does not just take an s.
std::string counted(std::integral auto count, std::string_view noun, std::string_view plural = {}) {
  if (count == 1)
    return cat("1 ", noun);
  return plural.empty() ? cat(count, ' ', noun, 's') : cat(count, ' ', plural);
}

inline std::string decimals(double value, int places) { return cat(std::fixed, std::setprecision(places), value); }

inline std::string percent(double fraction) { return cat(std::round(fraction * 1000) / 10, '%'); }

} // namespace moegen
