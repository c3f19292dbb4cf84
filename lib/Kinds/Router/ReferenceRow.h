// One row of a router in float64, up to its logical ids and their weights. It is written from the spec, and not
// from the IR.
#pragma once

#include <cstdint>
#include <optional>
#include <vector>

#include "Check/Estimate.h"
#include "Check/Ranking.h"
#include "Tensor/Tensor.h"

namespace moegen {

bool is_padding(const RouterSpec &spec, const Tensors &inputs, std::int64_t row);

class ReferenceRow {
public:
  ReferenceRow(const RouterSpec &spec, const Tensors &inputs, std::int64_t row);

  // Whether the ids come from ranking keys, and so can have near ties.
  [[nodiscard]] bool is_ranked() const { return !fixed_ids_; }
  [[nodiscard]] const Ranking &keys() const { return keys_; }
  // One group, where groups do not apply.
  [[nodiscard]] const Ranking &groups() const { return groups_; }
  [[nodiscard]] int groups_kept() const { return groups_kept_; }

  // The experts of the kept groups, best first.
  [[nodiscard]] std::vector<int> candidates() const;
  [[nodiscard]] std::vector<int> select() const;
  // The error is what an expression's own rounding adds. It is infinite where only a finite weight is promised.
  [[nodiscard]] std::vector<Estimate> weigh(const std::vector<int> &ids) const;

private:
  void rank(const Tensors &inputs, std::int64_t row);
  void zero_dropped_groups();
  [[nodiscard]] Ranking ranking(bool on_logit, const std::vector<double> &bias) const;
  // The winners' best logit, if their scores vanish even in float64, and only their ratios matter.
  [[nodiscard]] std::optional<double> lift(const std::vector<int> &ids) const;
  [[nodiscard]] Estimate winners_score(int id, std::optional<double> lift) const;
  [[nodiscard]] bool is_very_low(int id) const;
  [[nodiscard]] bool promises_weights(const std::vector<int> &ids) const;

  const RouterSpec &spec_;
  std::vector<double> logits_; // z
  double largest_logit_;
  std::vector<Estimate> scores_;
  std::vector<double> expert_scales_;
  std::optional<std::vector<int>> fixed_ids_;
  Ranking keys_;
  Ranking groups_ = Ranking::level(1);
  int groups_kept_ = 1;
};

} // namespace moegen
