// One row of a router in float64, written from the spec and not from the IR.
#pragma once

#include <cstdint>
#include <vector>

#include "Tensor/Tensor.h"

namespace moegen {

// Values to rank, and how far each may be off in f32.
struct Ranking {
  std::vector<double> values;
  std::vector<double> slack;
  std::vector<std::vector<double>> terms = {}; // of each value, if the values are sums

  // The larger value first, and the lower index of two that are equal.
  [[nodiscard]] bool precedes(int a, int b) const { return values[a] > values[b] || (values[a] == values[b] && a < b); }
  [[nodiscard]] bool surely_precedes(int a, int b) const;
  [[nodiscard]] std::vector<int> sorted(std::vector<int> indices) const;
};

class ReferenceRow {
public:
  ReferenceRow(const RouterSpec &spec, const Tensors &inputs, std::int64_t row);

  [[nodiscard]] bool is_padding() const { return is_padding_; }
  [[nodiscard]] const Ranking &keys() const { return keys_; }
  [[nodiscard]] const Ranking &groups() const { return groups_; }

  [[nodiscard]] std::vector<int> select() const;
  [[nodiscard]] std::vector<double> weigh(const std::vector<int> &ids) const;
  // Otherwise they are only promised to be finite.
  [[nodiscard]] bool promises_weights(const std::vector<int> &ids) const;

private:
  const RouterSpec &spec_;
  bool is_padding_;
  std::vector<double> logits_;
  std::vector<double> scores_;
  Ranking keys_;
  Ranking groups_;
};

// Every output of the router.
Tensors route_in_float64(const RouterSpec &spec, const Tensors &inputs);

} // namespace moegen
