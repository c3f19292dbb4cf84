#include "Kinds/Sort/Spec.h"

#include "Kernel/Fields.h"
#include "Kinds/Sort/Schedule.h"
#include "Support/Figures.h"

namespace moegen {
namespace {

// Each expert that has a slot may have all but one place of its last block left over.
Extent least_sorted_length(int experts, const Extent &slots, const Extent &block_size) {
  return slots + min(slots, experts) * (block_size + -1);
}

Extent least_aligned_length(int experts, const Extent &slots, const Extent &block_size) {
  return ceil_div(least_sorted_length(experts, slots, block_size), block_size) * block_size;
}

// The most blocks of the smallest size: all experts but one have a single slot.
Extent block_map_length(int experts, const Extent &slots) {
  constexpr std::int64_t kSmallest = kTableBlockSizes[0];
  return min(slots, ceil_div(slots + (kSmallest - 1) * (experts - 1), kSmallest));
}

void check_lengths(int experts, std::int64_t slots, std::int64_t block_size) {
  check_range("experts", experts, 1, kMostExperts);
  check_range("slots", slots, 0, kMostSlots);
  check_range("block_size", block_size, 1, kLargestSortBlock);
}

void check_ranks(const SortSpec &spec) {
  if (spec.sort != Sort::Ranks) {
    if (spec.sort_ranks != 0)
      refuse("sort_ranks needs sort: ranks, not ", name_of(spec.sort));
    return;
  }
  check_range("sort_ranks", spec.sort_ranks, 1, kMostRanks);
  if (spec.experts % spec.sort_ranks != 0)
    refuse("sort_ranks (", spec.sort_ranks, ") must divide the ", spec.experts, " experts that are sorted");
  if (spec.sort_map != SortMap::None)
    refuse("sort: ranks counts global ids, so it cannot go with a sort_map");
  if (spec.sort_positions)
    refuse("sort: ranks places no slots, so it cannot go with sort_positions");
}

void add_settings(Signature &signature, const SortSpec &spec) {
  const auto least_length = spec.sort == Sort::Aligned ? least_aligned_length : least_sorted_length;
  signature.add_if(spec.sort_map != SortMap::None, {"expert_map", Role::Indices, DType::I32, {spec.experts}});
  signature.add_if(has_block_size(spec),
                   {.name = "block_size", .role = Role::Number, .least = 1, .most = kLargestSortBlock});
  signature.add_if(
      has_block_size(spec),
      {.name = "sorted_length",
       .role = Role::Number,
       .is_optional = true,
       .least = least_length(local_experts(spec), Extent::rows() * spec.top_k, Extent::size("block_size")),
       .most = kMostRows,
       .hint = spec.sort == Sort::Aligned ? "it is the length of m_indices" : "it is the length of sorted_ids"});
  signature.add_if(spec.sort == Sort::Masked, {.name = "capacity",
                                               .role = Role::Number,
                                               .least = 1,
                                               .most = kMostRows / std::max(local_experts(spec), 1),
                                               .hint = "it is the room for each expert's slots"});
}

} // namespace

const Kind &sort_kind() {
  static const Kind kind = {.name = "sort",
                            .fields = {required(field<&SortSpec::experts>("experts")),
                                       required(field<&SortSpec::top_k>("top_k")), field<&SortSpec::sort>("sort"),
                                       field<&SortSpec::sort_map>("sort_map"), field<&SortSpec::ids_dtype>("ids_dtype"),
                                       field<&SortSpec::weights_dtype>("weights_dtype"), field<&SortSpec::pdl>("pdl"),
                                       field<&SortSpec::sort_positions>("sort_positions"),
                                       field<&SortSpec::sort_block_tables>("sort_block_tables"),
                                       field<&SortSpec::sort_local_experts>("sort_local_experts"),
                                       field<&SortSpec::sort_ranks>("sort_ranks")},
                            .blank = SortSpec()};
  return kind;
}

std::shared_ptr<const Definition> define(const SortSpec &spec) { return std::make_shared<SortDefinition>(spec); }

const Kind &SortDefinition::kind() const { return sort_kind(); }

void SortDefinition::validate() const {
  const SortSpec &sort = spec();
  check_range("experts", sort.experts, 1, kMostExperts);
  check_range("top_k", sort.top_k, 1, 2 * kMostTopK);
  check_known("sort", sort.sort);
  if (sort.sort == Sort::None)
    refuse("sort must be blocks, ragged, aligned, masked or ranks, not none");
  check_known("sort_map", sort.sort_map);
  check_ranks(sort);
  if (sort.sort_map == SortMap::Mark && sort.sort != Sort::Blocks)
    refuse("sort_map: mark needs sort: blocks; the ", name_of(sort.sort), " layout can only drop");
  if (sort.sort_block_tables && sort.sort != Sort::Ragged)
    refuse("sort_block_tables needs sort: ragged, not ", name_of(sort.sort));
  if (sort.sort_local_experts && sort.sort_map != SortMap::Drop)
    refuse("sort_local_experts needs sort_map: drop, not ", name_of(sort.sort_map));
  check_range("sort_local_experts", local_experts(sort), 1, sort.experts);
  check_ids_dtype(sort.ids_dtype);
  check_float("weights_dtype", sort.weights_dtype);
}

Spec SortDefinition::of_kernels() const {
  SortSpec plain = spec();
  if (plain.sort != Sort::Ragged)
    plain.weights_dtype = DType::F32;
  if (plain.sort_local_experts == plain.experts)
    plain.sort_local_experts.reset();
  return plain;
}

Spec SortDefinition::resolved() const {
  SortSpec whole = spec();
  if (whole.sort_map == SortMap::Drop)
    whole.sort_local_experts = local_experts(whole);
  return whole;
}

std::int64_t sorted_length(int experts, std::int64_t slots, std::int64_t block_size) {
  check_lengths(experts, slots, block_size);
  return least_sorted_length(experts, slots, block_size).at(0);
}

std::int64_t aligned_length(int experts, std::int64_t slots, std::int64_t block_size) {
  check_lengths(experts, slots, block_size);
  return least_aligned_length(experts, slots, block_size).at(0);
}

std::int64_t most_sorted_rows(const SortSpec &spec) {
  return (spec.sort_block_tables ? kMostTabledSlots : kMostSlots) / std::max(spec.top_k, 1);
}

void add_sort_arguments(Signature &signature, const SortSpec &spec) {
  const bool blocks = spec.sort == Sort::Blocks;
  const bool ragged = spec.sort == Sort::Ragged;
  const bool aligned = spec.sort == Sort::Aligned;
  const bool ranks = spec.sort == Sort::Ranks;
  const int experts = local_experts(spec);
  const Extent slots = Extent::rows() * spec.top_k;
  const Extent length = Extent::size("sorted_length");
  const Extent tables = std::ssize(kTableBlockSizes);
  const auto output = [&](bool used, std::string_view name, std::vector<Extent> shape, bool is_total = false) {
    signature.add_if(
        used,
        {.name = name, .role = Role::Output, .dtype = DType::I32, .shape = std::move(shape), .is_total = is_total});
  };
  add_settings(signature, spec);
  output(blocks, "sorted_ids", {length});
  output(blocks, "expert_ids", {ceil_div(length, Extent::size("block_size"))});
  output(blocks, "num_tokens_post_pad", {1}, /*is_total=*/true);
  output(aligned, "m_indices", {length});
  output(!blocks, "counts", {experts}, /*is_total=*/!ragged && !aligned);
  output(ragged || aligned, "offsets", {experts + 1});
  output(aligned, "ends", {experts});
  output(ragged, "gather", {slots});
  output(ragged, "scatter", {slots});
  signature.add_if(ragged, {"sorted_weights", Role::Output, spec.weights_dtype, {slots}});
  output(ragged || aligned, "routed_rows", {1}, /*is_total=*/true);
  output(has_positions(spec), "positions", {Extent::rows(), spec.top_k});
  output(spec.sort_block_tables, "block_offsets", {tables, experts + 1});
  output(spec.sort_block_tables, "block_map", {tables, block_map_length(experts, slots)});
  output(ranks, "rank_counts", {spec.sort_ranks});
  output(ranks, "node_counts", {sort_nodes(spec)});
  signature.add_if(ranks, {"in_rank", Role::Output, DType::Bool, {Extent::rows(), spec.sort_ranks}});
}

// A line of counts for each of the most tiles that any schedule has.
Extent sort_workspace_bytes(const SortSpec &spec) {
  const Extent tiles = min(ceil_div(Extent::rows() * spec.top_k, kFewestSortThreads), kMostSortTiles);
  return tiles * (std::int64_t{16} * ceil_div(sort_counters(spec), 4));
}

Signature SortDefinition::signature() const {
  const std::vector<Extent> columns = {Extent::rows(), spec().top_k};
  Signature signature(most_sorted_rows(spec()));
  signature.add({.name = "ids",
                 .role = Role::Input,
                 .dtype = spec().ids_dtype,
                 .shape = columns,
                 .leads = true,
                 .hint = "see ids_dtype and top_k"});
  signature.add_if(spec().sort == Sort::Ragged, {"weights", Role::Input, spec().weights_dtype, columns});
  add_sort_arguments(signature, spec());
  signature.finish(sort_workspace_bytes(spec()));
  return signature;
}

std::vector<Step> SortDefinition::explain() const {
  constexpr std::array kMaps = {"", "; by expert_map's ids, without other ranks'",
                                "; blocks are labelled by expert_map"};
  constexpr std::array kLayouts = {"", "in whole blocks", "ragged", "each from a multiple of block_size",
                                   "each with room for capacity slots"};
  const SortSpec &sort = spec();
  if (sort.sort == Sort::Ranks)
    return {{"sort", cat("the slots of each of ", counted(sort.experts, "expert"), ", and the rows of each of ",
                         counted(sort.sort_ranks, "rank"), ", are counted")}};
  return {
      {"sort", cat(counted(sort.top_k, "slot"), " a row, in order, by ", counted(local_experts(sort), "expert"), ", ",
                   kLayouts.at(static_cast<std::size_t>(sort.sort)), kMaps[static_cast<std::size_t>(sort.sort_map)])}};
}

} // namespace moegen
