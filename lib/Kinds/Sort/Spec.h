// A stable sort of ids by expert.
#pragma once

#include "Kernel/Spec.h"
#include "moegen/sort.h"

namespace moegen {

template <> inline constexpr std::array kNames<Sort> = {"none", "blocks", "ragged", "aligned", "masked", "ranks"};
template <> inline constexpr std::array kNames<SortMap> = {"none", "drop", "mark"};

inline constexpr std::int64_t kMostSlots = std::int64_t{1} << 30;
inline constexpr std::int64_t kLargestSortBlock = 1 << 16;
inline constexpr int kMostRanks = 256;
inline constexpr int kRanksPerNode = 8;
// The block tables have a line for each of these block sizes. An entry has 15 bits for the block.
inline constexpr std::array kTableBlockSizes = {16, 32, 64, 128};
inline constexpr std::int64_t kMostTabledSlots = std::int64_t{kTableBlockSizes[0]} << 15;

// How many experts the outputs have.
inline int local_experts(const SortSpec &spec) { return spec.sort_local_experts.value_or(spec.experts); }
inline int sort_nodes(const SortSpec &spec) { return ceil_div(spec.sort_ranks, kRanksPerNode); }
// One for each expert, rank and node.
inline int sort_counters(const SortSpec &spec) { return local_experts(spec) + spec.sort_ranks + sort_nodes(spec); }
inline bool has_block_size(const SortSpec &spec) { return spec.sort == Sort::Blocks || spec.sort == Sort::Aligned; }
inline bool has_positions(const SortSpec &spec) {
  return spec.sort_positions || spec.sort == Sort::Aligned || spec.sort == Sort::Masked;
}

const Kind &sort_kind();
std::shared_ptr<const Definition> define(const SortSpec &spec);

class SortDefinition final : public DefinitionOf<SortSpec> {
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

  [[nodiscard]] std::set<std::int64_t> switching_rows(const Schedule &schedule) const override;
};

// These serve a router's sort too, so they leave out the ids and the weights.
std::int64_t most_sorted_rows(const SortSpec &spec);
void add_sort_arguments(Signature &signature, const SortSpec &spec);
Extent sort_workspace_bytes(const SortSpec &spec);
Tensors sample_sort_settings(const SortSpec &spec, std::int64_t rows, bool hard, std::uint64_t seed);

} // namespace moegen
