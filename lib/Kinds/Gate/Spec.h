// The projection from hidden states to logits.
#pragma once

#include "Kernel/Spec.h"
#include "moegen/gate.h"

namespace moegen {

// Up to this many rows have a kernel of their own, for latency.
inline constexpr std::int64_t kFewGateRows = 64;

inline DType gate_dtype(const GateSpec &spec) { return spec.gate_dtype.value_or(spec.hidden_dtype); }

const Kind &gate_kind();
std::shared_ptr<const Definition> define(const GateSpec &spec);

class GateDefinition final : public DefinitionOf<GateSpec> {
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
  [[nodiscard]] std::set<std::int64_t> switching_rows(const Schedule &schedule) const override;
  void build(moe::KernelBuilder &kernel, const Launch &launch) const override;

  [[nodiscard]] Tensors sample(std::int64_t rows, Sample sample, std::uint64_t seed) const override;
  [[nodiscard]] Tensors reference(const Tensors &inputs) const override;
  [[nodiscard]] Verdict check(const Tensors &inputs, const Tensors &outputs, std::int64_t most_rows) const override;

  [[nodiscard]] std::size_t most_timed(const Space &space, std::int64_t rows) const override;
};

// These serve a router's gate too, for which the logits are a by-product.
void add_gate_arguments(Signature &signature, const GateSpec &spec, bool alone);
Step gate_step(const GateSpec &spec);
// What the faces give as gate_rows().
inline std::int64_t few_gate_rows(const Signature &signature) {
  return signature.find("gate_weights") == nullptr ? 0 : kFewGateRows;
}
// The reference multiplies each row's logits by its element of this input, if there is one.
inline constexpr const char *kRowFactors = "row_factors";

} // namespace moegen
