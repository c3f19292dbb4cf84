#include "Kinds/Sort/Spec.h"

#include "Kernel/Fields.h"
#include "Kinds/Sort/Schedule.h"

namespace moegen {
namespace {

// Each expert that has a slot may have all but one place of its last block left over.
Extent least_sorted_length(int experts, const Extent &slots, const Extent &block_size) {
  return slots + min(slots, experts) * (block_size + -1);
}

} // namespace

const Kind &sort_kind() {
  static const Kind kind = {.name = "sort",
                            .fields = {required(field<&SortSpec::experts>("experts")),
                                       required(field<&SortSpec::top_k>("top_k")), field<&SortSpec::sort>("sort"),
                                       field<&SortSpec::sort_map>("sort_map"), field<&SortSpec::ids_dtype>("ids_dtype"),
                                       field<&SortSpec::weights_dtype>("weights_dtype"), field<&SortSpec::pdl>("pdl")},
                            .blank = SortSpec()};
  return kind;
}

std::shared_ptr<const Definition> define(const SortSpec &spec) { return std::make_shared<SortDefinition>(spec); }

const Kind &SortDefinition::kind() const { return sort_kind(); }

void SortDefinition::validate() const {
  const SortSpec &sort = spec();
  check_range("experts", sort.experts, 1, kMostExperts);
  check_range("top_k", sort.top_k, 1, 2 * kMostTopK);
  if (sort.sort != Sort::Blocks && sort.sort != Sort::Ragged)
    refuse("sort must be blocks or ragged, not ", name_of(sort.sort));
  check_known("sort_map", sort.sort_map);
  if (sort.sort_map == SortMap::Mark && sort.sort != Sort::Blocks)
    refuse("sort_map: mark needs sort: blocks; the ragged layout can only drop");
  check_ids_dtype(sort.ids_dtype);
  check_float("weights_dtype", sort.weights_dtype);
}

Spec SortDefinition::of_kernels() const {
  SortSpec plain = spec();
  if (plain.sort == Sort::Blocks)
    plain.weights_dtype = DType::F32;
  return plain;
}

Spec SortDefinition::resolved() const { return spec(); }

std::int64_t sorted_length(int experts, std::int64_t slots, std::int64_t block_size) {
  check_range("experts", experts, 1, kMostExperts);
  check_range("slots", slots, 0, kMostSlots);
  check_range("block_size", block_size, 1, kLargestSortBlock);
  return least_sorted_length(experts, slots, block_size).at(0);
}

std::int64_t most_sorted_rows(const SortSpec &spec) { return kMostSlots / std::max(spec.top_k, 1); }

void add_sort_arguments(Signature &signature, const SortSpec &spec) {
  const bool blocks = spec.sort == Sort::Blocks;
  const Extent slots = Extent::rows() * spec.top_k;
  const Extent block_size = Extent::size("block_size");
  const Extent length = Extent::size("sorted_length");
  const auto total = [](std::string_view name) {
    return Argument{.name = name, .role = Role::Output, .dtype = DType::I32, .shape = {1}, .is_total = true};
  };
  signature.add_if(spec.sort_map != SortMap::None, {"expert_map", Role::Indices, DType::I32, {spec.experts}});
  signature.add_if(blocks, {.name = block_size.name(), .role = Role::Number, .least = 1, .most = kLargestSortBlock});
  signature.add_if(blocks, {.name = length.name(),
                            .role = Role::Number,
                            .is_optional = true,
                            .least = least_sorted_length(spec.experts, slots, block_size),
                            .most = kMostRows,
                            .hint = "it is the length of sorted_ids"});
  signature.add_if(blocks, {"sorted_ids", Role::Output, DType::I32, {length}});
  signature.add_if(blocks, {"expert_ids", Role::Output, DType::I32, {ceil_div(length, block_size)}});
  signature.add_if(blocks, total("num_tokens_post_pad"));
  signature.add_if(!blocks, {"counts", Role::Output, DType::I32, {spec.experts}});
  signature.add_if(!blocks, {"offsets", Role::Output, DType::I32, {spec.experts + 1}});
  signature.add_if(!blocks, {"gather", Role::Output, DType::I32, {slots}});
  signature.add_if(!blocks, {"scatter", Role::Output, DType::I32, {slots}});
  signature.add_if(!blocks, {"sorted_weights", Role::Output, spec.weights_dtype, {slots}});
  signature.add_if(!blocks, total("routed_rows"));
}

// A line of counts for each of the most tiles that any schedule has.
Extent sort_workspace_bytes(const SortSpec &spec) {
  const Extent tiles = min(ceil_div(Extent::rows() * spec.top_k, kFewestSortThreads), kMostSortTiles);
  return tiles * (std::int64_t{16} * ceil_div(spec.experts, 4));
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
  return {{"sort", cat(spec().top_k, " slots a row, in order, by ", spec().experts, " experts, ",
                       spec().sort == Sort::Blocks ? "in whole blocks" : "ragged",
                       kMaps[static_cast<std::size_t>(spec().sort_map)])}};
}

} // namespace moegen
