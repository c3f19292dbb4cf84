// The sums over rows that a router's losses are made of.
#pragma once

#include "Kernel/Spec.h"
#include "Kinds/Router/Meaning.h"
#include "moegen/balance.h"

namespace moegen {

const Kind &balance_kind();
std::shared_ptr<const Definition> define(const BalanceSpec &spec);

// A block of this many warps sums a part of a sequence. Then each column's parts are added by this many threads.
inline constexpr int kBalanceWarps = 8;
inline constexpr int kBalanceTeam = 32;

// Of each sequence. They depend on the spec and the row count alone, and so does the order of every sum.
Extent balance_parts(const BalanceSpec &spec);

// The router whose logits and ids these could be.
RouterSpec router_of(const BalanceSpec &spec);

// What the sums share with their backward pass, which has the same fields.
void check_balance(const BalanceSpec &spec);
BalanceSpec printable_balance(BalanceSpec spec);
Signature balance_inputs(const BalanceSpec &spec);

struct BalanceSchedule {
  int columns = 8; // whose parts a block adds

  // Its names are such as "balance-columns8".
  static const Space &space();
  auto knobs() { return std::tie(columns); }
};

class BalanceDefinition final : public DefinitionOf<BalanceSpec> {
public:
  using DefinitionOf::DefinitionOf;

  [[nodiscard]] const Kind &kind() const override { return balance_kind(); }
  void validate() const override { check_balance(spec()); }
  [[nodiscard]] Spec of_kernels() const override { return spec(); }
  [[nodiscard]] Spec resolved() const override { return spec(); }
  [[nodiscard]] Spec printable() const override { return printable_balance(spec()); }
  [[nodiscard]] Signature signature() const override;
  [[nodiscard]] std::vector<Step> explain() const override;

  [[nodiscard]] std::vector<const Space *> spaces() const override { return {&BalanceSchedule::space()}; }
  [[nodiscard]] const char *objection(const Schedule & /*schedule*/, const Target & /*target*/) const override {
    return nullptr;
  }
  [[nodiscard]] double penalty(const Part &part, std::int64_t /*rows*/, const Target & /*target*/) const override {
    return doublings(part.as<BalanceSchedule>().columns, 8);
  }
  [[nodiscard]] std::vector<Launch> launches(const Schedule &schedule, std::int64_t rows,
                                             const Target &target) const override;
  void build(moe::KernelBuilder &kernel, const Launch &launch) const override;

  [[nodiscard]] Tensors sample(std::int64_t rows, Sample sample, std::uint64_t seed) const override;
  [[nodiscard]] Tensors reference(const Tensors &inputs) const override;
  [[nodiscard]] Verdict check(const Tensors &inputs, const Tensors &outputs, std::int64_t most_rows) const override;
};

inline constexpr std::string_view kSumPartsTask = "sum_parts";
// So that a count of slots fits an i32.
inline constexpr std::int64_t kMostBalanceRows = 1 << 24;
inline int most_balance_parts(const BalanceSpec &spec) { return ceil_div(512, std::max(spec.sequences, 1)); }

} // namespace moegen
