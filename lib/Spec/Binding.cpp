#include "Spec/Binding.h"

#include <algorithm>

#include "Spec/Buckets.h"
#include "Spec/Meaning.h"
#include "Support/Errors.h"

namespace moegen {
namespace {

// With this, no tensor's extent in bytes overflows.
constexpr std::int64_t kMostElements = std::int64_t{1} << 56;

void complete_stride(const Extent &stride, std::int64_t width, BoundArgs &bound) {
  auto &value = bound.at<std::int64_t>(stride.offset);
  if (value == 0)
    value = width;
  if (value < width || value > kMostElements / bound.given.rows)
    refuse(stride.name, " must be at least a row's ", width, " elements and fit in memory, and is ", value);
}

void complete_router(const RouterSpec &spec, RouteArgs &given) {
  if (given.load_size == 0 && spec.remap == Remap::None)
    given.load_size = spec.experts;
  if (spec.select == Select::Table)
    check_range("table_rows", given.table_rows, 1, kMostRows);
  if (spec.select == Select::Sample && given.distribution_size != 0 && given.distribution_size != spec.experts)
    refuse("distribution is for ", given.distribution_size, " experts, and the router has ", spec.experts);
  if (spec.remap == Remap::Replicas)
    check_range("replica_width", given.replica_width, 1, kMostRows);
  if (spec.count_load)
    check_range("load_size", given.load_size, spec.remap == Remap::None ? spec.experts : 1, kMostRows);
}

void complete_blocks(const SortSpec &spec, BoundArgs &bound) {
  SortOutputs &sort = bound.given.sort;
  if (bound.given.rows == 0 && sort.block_size == 0)
    sort.block_size = 1;
  const std::int64_t least = sorted_length(spec.experts, bound.given.rows * spec.top_k, sort.block_size);
  if (sort.sorted_length == 0)
    sort.sorted_length = least;
  check_range("sorted_length", sort.sorted_length, least, kMostRows);
  bound.sorted_blocks = (sort.sorted_length + sort.block_size - 1) / sort.block_size;
}

} // namespace

std::int64_t sorted_length(int experts, std::int64_t slots, std::int64_t block_size) {
  check_range("experts", experts, 1, kMostExperts);
  check_range("slots", slots, 0, kMostSlots);
  check_range("block_size", block_size, 1, kLargestSortBlock);
  return slots + std::min<std::int64_t>(slots, experts) * (block_size - 1);
}

BoundArgs usual_arguments(const AnySpec &spec) {
  BoundArgs bound;
  if (const auto *router = std::get_if<RouterSpec>(&spec)) {
    bound.scale = static_cast<float>(router->scale);
    bound.shared_weight = static_cast<float>(router->shared_weight);
  }
  if (const auto *activation = std::get_if<ActivationSpec>(&spec))
    bound.constants = constants_of(*activation);
  return bound;
}

BoundArgs bound_arguments(const AnySpec &spec, const RouteArgs &args) {
  BoundArgs bound = usual_arguments(spec);
  bound.given = args;
  bound.scale = args.scale.value_or(bound.scale);
  bound.shared_weight = args.shared_weight.value_or(bound.shared_weight);
  return bound;
}

BoundArgs bound_arguments(const AnySpec & /*spec*/, const GateArgs &args) {
  return {{.rows = args.rows,
           .workspace = args.workspace,
           .workspace_bytes = args.workspace_bytes,
           .hidden = args.hidden,
           .hidden_stride = args.hidden_stride,
           .gate_weights = args.gate_weights,
           .gate_logits = args.gate_logits}};
}

BoundArgs bound_arguments(const AnySpec & /*spec*/, const SortArgs &args) {
  // The router's outputs are a sort's inputs, and stay unwritten.
  return {{.rows = args.rows,
           .weights = const_cast<void *>(args.weights),
           .ids = const_cast<void *>(args.ids),
           .workspace = args.workspace,
           .workspace_bytes = args.workspace_bytes,
           .expert_map = args.expert_map,
           .sort = args.sort}};
}

BoundArgs bound_arguments(const AnySpec &spec, const ActivationArgs &args) {
  BoundArgs bound = {.given = {.rows = args.rows, .valid_rows = args.valid_rows},
                     .input = args.input,
                     .input_stride = args.input_stride,
                     .output = args.output,
                     .output_stride = args.output_stride,
                     .constants = usual_arguments(spec).constants};
  for (const Constant &constant : kConstants)
    bound.constants.*constant.value = (args.*constant.in_args).value_or(bound.constants.*constant.value);
  return bound;
}

void complete_sizes(const AnySpec &spec, std::span<const Argument> arguments, BoundArgs &bound) {
  check_rows(spec, bound.given.rows);
  if (const std::optional<SortSpec> sort = sort_of(spec); sort && sort->sort == Sort::Blocks)
    complete_blocks(*sort, bound);
  if (bound.given.rows == 0)
    return;
  for (const Argument &argument : arguments)
    if (argument.stride && argument.inner)
      complete_stride(*argument.stride, argument.inner->factor, bound);
  if (const auto *router = std::get_if<RouterSpec>(&spec))
    complete_router(*router, bound.given);
}

void check_rows(const AnySpec &spec, std::int64_t rows) {
  if (rows > kMostGateRows && std::holds_alternative<GateSpec>(spec))
    refuse("rows is ", rows, ", and the gate takes up to ", kMostGateRows, "; use a GEMM for more");
  check_range("rows", rows, 0, most_rows(spec));
}

} // namespace moegen
