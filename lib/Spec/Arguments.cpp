#include "Spec/Arguments.h"

#include <algorithm>
#include <cstring>

#include "Spec/Meaning.h"
#include "Spec/Names.h"
#include "Support/Text.h"

// Each gives the start of an Argument, or a whole Extent.
#define GIVEN(field, role, dtype) #field, Role::role, dtype, offsetof(BoundArgs, given.field)
#define SORTED(field, role, dtype) #field, Role::role, dtype, offsetof(BoundArgs, given.sort.field)
#define BOUND(field, role, dtype) #field, Role::role, dtype, offsetof(BoundArgs, field)
#define SIZE(name, field)                                                                                              \
  Extent { 1, name, offsetof(BoundArgs, field) }

namespace moegen {
namespace {

constexpr Extent kRows = SIZE("rows", given.rows);

class List {
public:
  explicit List(const AnySpec &spec, bool with_unused = false) : with_unused_(with_unused) {
    add(true, {GIVEN(rows, Scalar, DType::I64)});
    if (const auto gate = gate_of(spec))
      add_gate(*gate, router_of(spec) ? Role::OptionalOutput : Role::Output);
    if (const auto router = router_of(spec))
      add_router(*router);
    if (const auto *sort = std::get_if<SortSpec>(&spec)) {
      add(true, {GIVEN(ids, Input, sort->ids_dtype), kRows, Extent{sort->top_k}});
      add(sort->sort == Sort::Ragged, {GIVEN(weights, Input, sort->weights_dtype), kRows, Extent{sort->top_k}});
    }
    if (const auto sort = sort_of(spec))
      add_sort(*sort);
    if (const auto activation = activation_of(spec))
      add_activation(*activation);
  }

  std::vector<Argument> all;

private:
  void add(bool used, const Argument &argument) {
    if (used || with_unused_)
      all.push_back(argument);
  }

  void add_gate(const GateSpec &spec, Role logits_role) {
    const Extent width = {spec.hidden_size};
    add(true, {GIVEN(hidden, Input, spec.hidden_dtype), kRows, width, SIZE("hidden_stride", given.hidden_stride)});
    add(true, {GIVEN(hidden_stride, Scalar, DType::I64)});
    add(true, {GIVEN(gate_weights, Input, gate_dtype(spec)), {spec.experts}, width});
    add(true, {GIVEN(gate_logits, Output, spec.logits_dtype), kRows, Extent{spec.experts}});
    all.back().role = logits_role;
  }

  void add_router(const RouterSpec &spec) {
    const bool has_images = runs_top_k(spec) && spec.vl_bias != VlBias::None;
    const bool by_token = has_images && spec.vl_bias == VlBias::TokenRange;
    const bool hashed = spec.select == Select::Table;
    const bool samples = spec.select == Select::Sample;
    const bool replicas = spec.remap == Remap::Replicas;
    const Extent experts = {spec.experts};
    const Extent top_k = {spec.top_k};
    const Extent columns = {output_columns(spec)};

    add(spec.hidden_size == 0,
        {GIVEN(logits, Input, spec.logits_dtype), kRows, experts, SIZE("row_stride", given.row_stride)});
    add(spec.hidden_size == 0, {GIVEN(row_stride, Scalar, DType::I64)});
    add(!spec.packed, {GIVEN(weights, Output, spec.weights_dtype), kRows, columns});
    add(!spec.packed, {GIVEN(ids, Output, spec.ids_dtype), kRows, columns});
    add(spec.packed, {GIVEN(packed, Output, DType::I32), kRows, columns});
    add(true, {BOUND(scale, Scalar, DType::F32)});
    add(spec.shared_experts > 0, {BOUND(shared_weight, Scalar, DType::F32)});
    add(spec.logit_bias, {GIVEN(logit_bias, Input, DType::F32), experts});
    add(runs_top_k(spec) && !hashed && spec.bias != Bias::None, {GIVEN(bias, Input, DType::F32), experts});
    add(has_images, {GIVEN(bias_vl, Input, DType::F32), experts});
    add(by_token || hashed, {GIVEN(token_ids, Indices, DType::I32), kRows});
    add(by_token, {GIVEN(image_token_lo, Scalar, DType::I64)});
    add(has_images && !by_token, {GIVEN(image_mask, Input, DType::Bool), kRows});
    add(spec.guard == Guard::Count, {GIVEN(valid_rows, Input, DType::I32)});
    add(spec.guard == Guard::Mask, {GIVEN(is_padding, Input, DType::Bool), kRows});
    add(hashed, {GIVEN(table, Indices, DType::I32), SIZE("table_rows", given.table_rows), top_k});
    add(hashed, {GIVEN(table_rows, Scalar, DType::I64)});
    add(spec.select == Select::Given, {GIVEN(given_ids, Indices, DType::I32), kRows, top_k});
    add(samples, {GIVEN(distribution, Input, DType::F32), experts});
    add(samples, {GIVEN(seed, Input, DType::I64), {2}});
    add(samples, {GIVEN(sample_mode, OptionalInput, DType::I32)});
    add(spec.expert_scale, {GIVEN(expert_scale, Input, DType::F32), experts});
    add(spec.remap == Remap::Static, {GIVEN(expert_map, Indices, DType::I32), experts});
    add(replicas, {GIVEN(replica_map, Indices, DType::I32), experts, SIZE("replica_width", given.replica_width)});
    add(replicas, {GIVEN(replica_width, Scalar, DType::I64)});
    add(replicas, {GIVEN(replica_count, Indices, DType::I32), experts});
    add(spec.count_load,
        {GIVEN(load, Counter, DType::I32), spec.remap == Remap::None ? experts : SIZE("load_size", given.load_size)});
    add(spec.count_load, {GIVEN(load_size, Scalar, DType::I64)});
    add(spec.count_load, {GIVEN(record_load, OptionalInput, DType::Bool)});
    add(spec.logical_ids, {GIVEN(logical_ids, Output, spec.ids_dtype), kRows, top_k});
    add(spec.dense_weights, {GIVEN(dense_weights, Output, spec.weights_dtype), kRows, experts});
    add(spec.dense_logits, {GIVEN(dense_logits, Output, spec.logits_dtype), kRows, experts});
  }

  void add_sort(const SortSpec &spec) {
    const bool blocks = spec.sort == Sort::Blocks;
    const Extent slots = {spec.top_k, kRows.name, kRows.offset};
    add(spec.sort_map != SortMap::None, {GIVEN(expert_map, Indices, DType::I32), {spec.experts}});
    add(blocks, {SORTED(block_size, Scalar, DType::I64)});
    add(blocks, {SORTED(sorted_length, Scalar, DType::I64)});
    add(blocks, {SORTED(sorted_ids, Output, DType::I32), SIZE("sorted_length", given.sort.sorted_length)});
    add(blocks, {SORTED(expert_ids, Output, DType::I32), SIZE("ceil(sorted_length / block_size)", sorted_blocks)});
    add(blocks, {SORTED(num_tokens_post_pad, Output, DType::I32)});
    add(!blocks, {SORTED(counts, Output, DType::I32), {spec.experts}});
    add(!blocks, {SORTED(offsets, Output, DType::I32), {spec.experts + 1}});
    add(!blocks, {SORTED(gather, Output, DType::I32), slots});
    add(!blocks, {SORTED(scatter, Output, DType::I32), slots});
    add(!blocks, {SORTED(sorted_weights, Output, spec.weights_dtype), slots});
    add(!blocks, {SORTED(routed_rows, Output, DType::I32)});
  }

  void add_activation(const ActivationSpec &spec) {
    add(true,
        {BOUND(input, Input, spec.dtype), kRows, Extent{input_columns(spec)}, SIZE("input_stride", input_stride)});
    add(true, {BOUND(input_stride, Scalar, DType::I64)});
    add(true, {BOUND(output, Output, spec.dtype), kRows, Extent{spec.width}, SIZE("output_stride", output_stride)});
    add(true, {BOUND(output_stride, Scalar, DType::I64)});
    add(true, {GIVEN(valid_rows, OptionalInput, DType::I32)});
    for (const Constant &constant : kConstants)
      add(takes(spec.formula, constant),
          {constant.name, Role::Scalar, DType::F32, offsetof(BoundArgs, constants) + constant.offset});
  }

  bool with_unused_;
};

std::string text_of(const Extent &extent) {
  if (extent.name.empty())
    return cat(extent.factor);
  return extent.factor == 1 ? cat(extent.name) : cat(extent.name, " * ", extent.factor);
}

} // namespace

std::vector<std::int64_t> Argument::shape(const BoundArgs &bound) const {
  return inner ? std::vector{outer.in(bound), inner->in(bound)} : std::vector{outer.in(bound)};
}

Indices Argument::pointer(const BoundArgs &bound) const {
  if (role == Role::Indices)
    return bound.at<Indices>(offset);
  Indices plain;
  plain.element_bytes = size_of(dtype);
  std::memcpy(static_cast<void *>(&plain.data), &bound.at<char>(offset), sizeof(plain.data));
  return plain;
}

void Argument::point(BoundArgs &bound, const void *data, DType held) const {
  std::memcpy(&bound.at<char>(offset), static_cast<const void *>(&data), sizeof(data));
  if (role == Role::Indices)
    bound.at<Indices>(offset).element_bytes = size_of(held);
}

std::vector<Argument> arguments_of(const AnySpec &spec) { return List(spec).all; }

std::vector<Argument> any_arguments_of(const AnySpec &spec) {
  std::vector<Argument> all = arguments_of(spec);
  for (const Argument &argument : arguments_of(spec_at(spec, kMostGateRows + 1)))
    if (std::ranges::count(all, argument.name, &Argument::name) == 0)
      all.push_back(argument);
  return all;
}

std::vector<Argument> arguments_of_kind(const AnySpec &spec) {
  const AnySpec with_every_part = router_of(spec) ? RouterSpec{.hidden_size = 8, .sort = Sort::Blocks} : spec;
  return List(with_every_part, /*with_unused=*/true).all;
}

Argument workspace_argument(DType dtype) { return {GIVEN(workspace, Output, dtype)}; }

bool is_given_as_tensor(const Argument &argument) {
  if (argument.role == Role::Scalar)
    return argument.name == "image_token_lo" || argument.name == "block_size";
  return !argument.is_output();
}

std::string describe(const Argument &argument) {
  const std::string_view dtype = argument.role == Role::Indices ? "i32 or i64" : name_of(argument.dtype);
  if (argument.role == Role::Scalar)
    return std::string(dtype);
  return cat(dtype, " [", text_of(argument.outer), argument.inner ? ", " + text_of(*argument.inner) : "", ']',
             argument.is_optional() ? ", or null" : "");
}

std::string describe_with_role(const Argument &argument) {
  if (argument.role == Role::Counter)
    return "added to: " + describe(argument);
  return (argument.is_output() ? "out: " : "") + describe(argument);
}

} // namespace moegen
