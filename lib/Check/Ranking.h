#pragma once

#include <cmath>
#include <vector>

namespace moegen {

inline double nan_to_lowest(double x) { return std::isnan(x) ? -HUGE_VAL : x; }

std::vector<int> indices(int first, int count);

// Values to rank, and how far each may be off in f32.
struct Ranking {
  std::vector<double> values;
  std::vector<double> slack;
  std::vector<std::vector<double>> terms = {}; // of each value, if equal values can round apart

  static Ranking level(int count) { return {std::vector(count, 0.0), std::vector(count, 0.0)}; }

  // The larger value first, and the lower index of two that are equal.
  [[nodiscard]] bool precedes(int a, int b) const { return values[a] > values[b] || (values[a] == values[b] && a < b); }
  [[nodiscard]] bool surely_precedes(int a, int b) const;
  [[nodiscard]] std::vector<int> sorted(std::vector<int> some) const;
  // Of equal groups of neighbours, by the sum of each one's `top` best.
  [[nodiscard]] Ranking grouped(int groups, int top) const;
};

} // namespace moegen
