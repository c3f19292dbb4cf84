// The copy of each token's row to its experts' places.
#pragma once

#include "Kinds/Rows/Definition.h"
#include "Kinds/Rows/Padding.h"
#include "Kinds/Rows/Quantization.h"
#include "moegen/dispatch.h"

namespace moegen {

template <> inline constexpr std::array kNames<ZeroPadding> = {"rows", "scales", "none"};

const Kind &dispatch_kind();
std::shared_ptr<const Definition> define(const DispatchSpec &spec);

class DispatchDefinition final : public RowDefinitionOf<DispatchSpec> {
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

  [[nodiscard]] ResultMatrix matrix() const;
  [[nodiscard]] bool zeroes_rows() const;
  [[nodiscard]] bool zeroes_scales() const;
  // The blocks that zero each 32 rows' padding. There are none if nothing is zeroed.
  [[nodiscard]] int padders(const RowSchedule &schedule) const;
};

} // namespace moegen
