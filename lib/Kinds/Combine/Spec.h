// The sum of each token's results from its experts.
#pragma once

#include "Kinds/Norm/Spec.h"
#include "moegen/combine.h"

namespace moegen {

const Kind &combine_kind();
std::shared_ptr<const Definition> define(const CombineSpec &spec);

class CombineDefinition final : public RowDefinitionOf<CombineSpec> {
public:
  using RowDefinitionOf::RowDefinitionOf;

  [[nodiscard]] const Kind &kind() const override;
  void validate() const override;
  [[nodiscard]] Spec of_kernels() const override;
  [[nodiscard]] Signature signature() const override;
  [[nodiscard]] std::vector<Step> explain() const override;

  [[nodiscard]] RowWork work() const override;
  [[nodiscard]] std::vector<Launch> launches(const Schedule &schedule, std::int64_t rows,
                                             const Target &target) const override;
  void build(moe::KernelBuilder &kernel, const Launch &launch) const override;

  [[nodiscard]] Tensors sample(std::int64_t rows, Sample sample, std::uint64_t seed) const override;
  [[nodiscard]] Tensors reference(const Tensors &inputs) const override;
  [[nodiscard]] Verdict check(const Tensors &inputs, const Tensors &outputs, std::int64_t most_rows) const override;
};

// Its last steps. They may be the residual's addition alone.
NormSpec norm_of(const CombineSpec &spec);

} // namespace moegen
