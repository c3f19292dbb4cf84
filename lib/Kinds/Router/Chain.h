// A router with a norm and a gate before it, or a sort after it. Only this knows how they hand their work on.
#pragma once

#include "Kinds/Gate/Schedule.h"
#include "Kinds/Norm/Spec.h"
#include "Kinds/Router/Spec.h"
#include "Kinds/Sort/Spec.h"

namespace moegen {

// Its parts as specs of their own, and itself without them.
std::optional<NormSpec> norm_of(const RouterSpec &spec);
std::optional<GateSpec> gate_of(const RouterSpec &spec);
std::optional<SortSpec> sort_of(const RouterSpec &spec);
RouterSpec without_norm(RouterSpec spec);
RouterSpec without_gate(RouterSpec spec);
RouterSpec without_sort(RouterSpec spec);
// How many ids the sort knows.
int sort_experts(const RouterSpec &spec);

class ChainDefinition final : public RouterDefinition {
public:
  using RouterDefinition::RouterDefinition;

  [[nodiscard]] Signature signature() const override;
  [[nodiscard]] std::optional<Shortcut> shortcut() const override;
  [[nodiscard]] std::vector<Step> explain() const override;

  [[nodiscard]] std::vector<const Space *> spaces() const override;
  [[nodiscard]] const char *objection(const Schedule &schedule, const Target &target) const override;
  [[nodiscard]] double penalty(const Part &part, std::int64_t rows, const Target &target) const override;
  [[nodiscard]] std::int64_t rows_in_effect(const Space &space, const Schedule &schedule,
                                            std::int64_t rows) const override;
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
  [[nodiscard]] GateUse gate_use() const { return spec().fold_norm ? GateUse::RoutedWithFoldedNorm : GateUse::Routed; }
  [[nodiscard]] bool folds(std::int64_t rows) const { return spec().fold_norm && rows <= kFewGateRows; }
  [[nodiscard]] Tensors inputs_of_gate(const Tensors &inputs, const Tensors &outputs) const;
  // Up to the router's, which may hold the sort.
  [[nodiscard]] std::vector<Launch> gated_launches(const Schedule &schedule, std::int64_t rows,
                                                   const Target &target) const;
  [[nodiscard]] Spec routing() const { return without_sort(without_gate(spec())); }

  std::optional<NormSpec> norm_ = norm_of(spec());
  std::optional<GateSpec> gate_ = gate_of(spec());
  std::optional<SortSpec> sort_ = sort_of(spec());
};

} // namespace moegen
