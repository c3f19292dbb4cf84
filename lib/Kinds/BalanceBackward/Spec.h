// From the gradients of the sums of a router's losses to that of its logits.
#pragma once

#include "Kinds/Balance/Spec.h"
#include "Kinds/RouterBackward/Schedule.h"
#include "moegen/balance_backward.h"

namespace moegen {

const Kind &balance_backward_kind();
std::shared_ptr<const Definition> define(const BalanceBackwardSpec &spec);

class BalanceBackwardDefinition final : public WarpForEachRow<BalanceBackwardSpec> {
public:
  using WarpForEachRow::WarpForEachRow;

  [[nodiscard]] const Kind &kind() const override { return balance_backward_kind(); }
  void validate() const override { check_balance(spec()); }
  [[nodiscard]] Spec of_kernels() const override { return spec(); }
  [[nodiscard]] Spec printable() const override { return BalanceBackwardSpec{printable_balance(spec())}; }
  [[nodiscard]] Signature signature() const override;
  [[nodiscard]] std::vector<Step> explain() const override;
  [[nodiscard]] std::string kernel_name() const override;
  void build(moe::KernelBuilder &kernel, const Launch &launch) const override;

  [[nodiscard]] Tensors sample(std::int64_t rows, Sample sample, std::uint64_t seed) const override;
  [[nodiscard]] Tensors reference(const Tensors &inputs) const override;
  [[nodiscard]] Verdict check(const Tensors &inputs, const Tensors &outputs, std::int64_t most_rows) const override;
};

} // namespace moegen
