// A router with a gate before it, a sort after it, or both. Only this knows how the three hand their work on.
#pragma once

#include "Kinds/Gate/Spec.h"
#include "Kinds/Router/Spec.h"
#include "Kinds/Sort/Spec.h"

namespace moegen {

// Its parts as specs of their own, and itself without them.
std::optional<GateSpec> gate_of(const RouterSpec &spec);
std::optional<SortSpec> sort_of(const RouterSpec &spec);
RouterSpec without_gate(RouterSpec spec);
RouterSpec without_sort(RouterSpec spec);
// How many ids the sort knows.
int sort_experts(const RouterSpec &spec);

class ChainDefinition final : public RouterDefinition {
public:
  using RouterDefinition::RouterDefinition;

  [[nodiscard]] Signature signature() const override;
  [[nodiscard]] std::vector<Step> explain() const override;

  [[nodiscard]] std::vector<const Space *> spaces() const override;
  [[nodiscard]] const char *objection(const Schedule &schedule, const Target &target) const override;
  [[nodiscard]] double penalty(const Part &part, std::int64_t rows, const Target &target) const override;
  [[nodiscard]] Schedule loosened(Schedule schedule) const override;
  [[nodiscard]] std::vector<Launch> launches(const Schedule &schedule, std::int64_t rows,
                                             const Target &target) const override;
  [[nodiscard]] std::set<std::int64_t> switching_rows(const Schedule &schedule) const override;

  [[nodiscard]] Tensors sample(std::int64_t rows, Sample sample, std::uint64_t seed) const override;
  [[nodiscard]] Tensors reference(const Tensors &inputs) const override;
  [[nodiscard]] Verdict check(const Tensors &inputs, const Tensors &outputs, std::int64_t most_rows) const override;

  [[nodiscard]] std::int64_t hard_rows(std::int64_t timed) const override;
  [[nodiscard]] std::size_t most_timed(const Space &space, std::int64_t rows) const override;
  [[nodiscard]] bool is_worth_timing(const Part &part, std::int64_t rows) const override;
  [[nodiscard]] double distance(const Spec &recorded) const override;
  [[nodiscard]] std::optional<Spec> simpler() const override;

private:
  // Past the gate's rows, the caller's GEMM gives the logits.
  [[nodiscard]] bool runs_gate(std::int64_t rows) const { return gate_ && rows <= kMostGateRows; }
  [[nodiscard]] Spec routing() const { return without_sort(without_gate(spec())); }

  std::optional<GateSpec> gate_ = gate_of(spec());
  std::optional<SortSpec> sort_ = sort_of(spec());
};

} // namespace moegen
