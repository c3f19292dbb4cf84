// The residual's addition and RMSNorm.
#pragma once

#include "Kinds/Rows/Definition.h"
#include "Kinds/Rows/Reference.h"
#include "Kinds/Rows/Samples.h"
#include "moegen/norm.h"

namespace moegen {

template <> inline constexpr std::array kNames<NormStyle> = {"none", "vllm", "sglang", "transformers"};

const Kind &norm_kind();
std::shared_ptr<const Definition> define(const NormSpec &spec);

class NormDefinition final : public RowDefinitionOf<NormSpec> {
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

// These serve a norm that is a step of another kind too. Its rows then come from that kind, and not from `hidden`.
void check_norm(const NormSpec &spec);
void add_norm_arguments(Signature &signature, const NormSpec &spec);
std::vector<Step> norm_steps(const NormSpec &spec);
void add_norm_samples(Tensors &inputs, const NormSpec &spec, std::int64_t rows, Sample sample, Dice &dice);
// What `hidden` gives in each of the norm's outputs. Its values are those of `hidden_dtype`.
std::vector<ExpectedRow> expected_norm(const NormSpec &spec, const Tensors &inputs, std::int64_t row,
                                       Allowances hidden);

// Whether the normalised value is rounded before it meets its weight.
inline bool rounds_before_weight(const NormSpec &spec) { return spec.norm != NormStyle::Sglang && !spec.norm_offset; }
inline ResultMatrix quantized_matrix(const NormSpec &spec) {
  return {"quantized", spec.hidden_size, spec.hidden_dtype, spec.quantization};
}

} // namespace moegen
