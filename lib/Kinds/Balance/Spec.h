// A router's loss, and the sums over rows that it is made of.
#pragma once

#include "Kernel/Spec.h"
#include "Kinds/Balance/Layout.h"
#include "Kinds/Router/Meaning.h"
#include "moegen/balance.h"

namespace moegen {

const Kind &balance_kind();
std::shared_ptr<const Definition> define(const BalanceSpec &spec);

// The router whose logits and ids these could be.
RouterSpec router_of(const BalanceSpec &spec);
// Refuses a router whose scores are not those of its logits, one for each expert, or that gives no logical ids.
BalanceSpec balance_of(const RouterSpec &router);

// What the sums share with their backward pass, which has all their fields.
void check_balance(const BalanceSpec &spec);
void reset_coefficients(BalanceSpec &spec);
std::string printable_score(const BalanceSpec &spec);
Signature balance_inputs(const BalanceSpec &spec);
void add_coefficients(Signature &signature, const BalanceSpec &spec);

struct BalanceSchedule {
  // Of a block that adds parts.
  int columns = 4;
  int warps = 8;

  // Its names are such as "balance-columns4-warps8".
  static const Space &space();
  auto knobs() { return std::tie(columns, warps); }
};

class BalanceDefinition final : public DefinitionOf<BalanceSpec> {
public:
  using DefinitionOf::DefinitionOf;

  [[nodiscard]] const Kind &kind() const override { return balance_kind(); }
  void validate() const override { check_balance(spec()); }
  [[nodiscard]] Spec of_kernels() const override;
  [[nodiscard]] Spec resolved() const override { return spec(); }
  [[nodiscard]] Spec printable() const override;
  [[nodiscard]] Signature signature() const override;
  [[nodiscard]] std::vector<Step> explain() const override;

  [[nodiscard]] std::vector<const Space *> spaces() const override { return {&BalanceSchedule::space()}; }
  [[nodiscard]] const char *objection(const Schedule &schedule, const Target &target) const override;
  [[nodiscard]] double penalty(const Part &part, std::int64_t rows, const Target &target) const override;
  [[nodiscard]] std::vector<Launch> launches(const Schedule &schedule, std::int64_t rows,
                                             const Target &target) const override;
  void build(moe::KernelBuilder &kernel, const Launch &launch) const override;

  [[nodiscard]] Tensors sample(std::int64_t rows, Sample sample, std::uint64_t seed) const override;
  [[nodiscard]] Tensors reference(const Tensors &inputs) const override;
  [[nodiscard]] Verdict check(const Tensors &inputs, const Tensors &outputs, std::int64_t most_rows) const override;
};

inline constexpr std::string_view kSumRowsTask = "sum_rows";
inline constexpr std::string_view kSumPartsTask = "sum_parts";
// So that a count of slots fits an i32.
inline constexpr std::int64_t kMostBalanceRows = 1 << 24;

} // namespace moegen
