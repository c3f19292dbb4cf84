// The activation between an expert's GEMMs.
#pragma once

#include "Kernel/Spec.h"
#include "Kinds/Activation/Formulas.h"
#include "Kinds/Rows/Padding.h"
#include "Kinds/Rows/Quantization.h"
#include "Kinds/Rows/Schedule.h"

namespace moegen {

const Kind &activation_kind();
std::shared_ptr<const Definition> define(const ActivationSpec &spec);

class ActivationDefinition final : public DefinitionOf<ActivationSpec> {
public:
  using DefinitionOf::DefinitionOf;

  [[nodiscard]] const Kind &kind() const override;
  void validate() const override;
  [[nodiscard]] Spec of_kernels() const override;
  [[nodiscard]] Spec resolved() const override;
  [[nodiscard]] Signature signature() const override;
  [[nodiscard]] std::vector<Step> explain() const override;

  [[nodiscard]] std::vector<const Space *> spaces() const override;
  [[nodiscard]] const char *objection(const Schedule &schedule, const Target &target) const override;
  [[nodiscard]] double penalty(const Part &part, std::int64_t rows, const Target &target) const override;
  [[nodiscard]] std::vector<Launch> launches(const Schedule &schedule, std::int64_t rows,
                                             const Target &target) const override;
  void build(moe::KernelBuilder &kernel, const Launch &launch) const override;

  [[nodiscard]] Tensors sample(std::int64_t rows, Sample sample, std::uint64_t seed) const override;
  [[nodiscard]] Tensors reference(const Tensors &inputs) const override;
  [[nodiscard]] Verdict check(const Tensors &inputs, const Tensors &outputs, std::int64_t most_rows) const override;

  // Every row count runs the same kernel, and no block size divides this one.
  [[nodiscard]] std::int64_t hard_rows(std::int64_t /*timed*/) const override { return 131; }

  // Whether blocks take whole rows, as quantising and padding need. Otherwise they take any run of outputs.
  [[nodiscard]] bool goes_by_rows() const;
  [[nodiscard]] RowWork work() const;
  [[nodiscard]] ResultMatrix matrix() const;
};

} // namespace moegen
