#include "Spec/Arguments.h"

#include "Spec/Meaning.h"
#include "Spec/Names.h"
#include "Support/Text.h"

namespace moegen {

std::vector<Argument> arguments_of(const RouterSpec &spec) {
  std::vector<Argument> all;
  const auto add = [&](bool used, const Argument &argument) {
    if (used)
      all.push_back(argument);
  };
  const bool has_images = runs_top_k(spec) && spec.vl_bias != VlBias::None;
  const bool by_token = has_images && spec.vl_bias == VlBias::TokenRange;
  const bool hashed = spec.select == Select::Table;
  const bool samples = spec.select == Select::Sample;
  const bool replicas = spec.remap == Remap::Replicas;
#define GIVEN(field, role, dtype, shape) {#field, Role::role, dtype, Shape::shape, offsetof(BoundArgs, given.field)}
#define FACTOR(field) {#field, Role::Scalar, DType::F32, Shape::One, offsetof(BoundArgs, field)}
  add(true, GIVEN(rows, Scalar, DType::I64, One));
  add(true, GIVEN(logits, Input, spec.logits_dtype, RowsByStride));
  add(true, GIVEN(row_stride, Scalar, DType::I64, One));
  add(!spec.packed, GIVEN(weights, Output, spec.weights_dtype, RowsByColumns));
  add(!spec.packed, GIVEN(ids, Output, spec.ids_dtype, RowsByColumns));
  add(spec.packed, GIVEN(packed, Output, DType::I32, RowsByColumns));
  add(true, FACTOR(scale));
  add(spec.shared_experts > 0, FACTOR(shared_weight));
  add(spec.logit_bias, GIVEN(logit_bias, Input, DType::F32, Experts));
  add(runs_top_k(spec) && !hashed && spec.bias != Bias::None, GIVEN(bias, Input, DType::F32, Experts));
  add(has_images, GIVEN(bias_vl, Input, DType::F32, Experts));
  add(by_token || hashed, GIVEN(token_ids, Indices, DType::I32, Rows));
  add(by_token, GIVEN(image_token_lo, Scalar, DType::I64, One));
  add(has_images && !by_token, GIVEN(image_mask, Input, DType::Bool, Rows));
  add(spec.guard == Guard::Count, GIVEN(valid_rows, Input, DType::I32, One));
  add(spec.guard == Guard::Mask, GIVEN(is_padding, Input, DType::Bool, Rows));
  add(hashed, GIVEN(table, Indices, DType::I32, TableByTopK));
  add(hashed, GIVEN(table_rows, Scalar, DType::I64, One));
  add(spec.select == Select::Given, GIVEN(given_ids, Indices, DType::I32, RowsByTopK));
  add(samples, GIVEN(distribution, Input, DType::F32, Experts));
  add(samples, GIVEN(seed, Input, DType::I64, Two));
  add(samples, GIVEN(sample_mode, OptionalInput, DType::I32, One));
  add(spec.expert_scale, GIVEN(expert_scale, Input, DType::F32, Experts));
  add(spec.remap == Remap::Static, GIVEN(expert_map, Indices, DType::I32, Experts));
  add(replicas, GIVEN(replica_map, Indices, DType::I32, ExpertsByReplicas));
  add(replicas, GIVEN(replica_width, Scalar, DType::I64, One));
  add(replicas, GIVEN(replica_count, Indices, DType::I32, Experts));
  add(spec.count_load, GIVEN(load, Counter, DType::I32, FinalIds));
  add(spec.count_load, GIVEN(load_size, Scalar, DType::I64, One));
  add(spec.count_load, GIVEN(record_load, OptionalInput, DType::Bool, One));
  add(spec.logical_ids, GIVEN(logical_ids, Output, spec.ids_dtype, RowsByTopK));
  add(spec.dense_weights, GIVEN(dense_weights, Output, spec.weights_dtype, RowsByExperts));
  add(spec.dense_logits, GIVEN(dense_logits, Output, spec.logits_dtype, RowsByExperts));
#undef FACTOR
#undef GIVEN
  return all;
}

Extents extents(Shape shape, const RouterSpec &spec, const RouteArgs &sizes) {
  switch (shape) {
  case Shape::One:
    break;
  case Shape::Two:
    return {2};
  case Shape::Rows:
    return {sizes.rows};
  case Shape::Experts:
    return {spec.experts};
  case Shape::FinalIds:
    return {spec.remap == Remap::None ? spec.experts : sizes.load_size};
  case Shape::RowsByStride:
  case Shape::RowsByExperts:
    return {sizes.rows, spec.experts};
  case Shape::RowsByTopK:
    return {sizes.rows, spec.top_k};
  case Shape::RowsByColumns:
    return {sizes.rows, output_columns(spec)};
  case Shape::TableByTopK:
    return {sizes.table_rows, spec.top_k};
  case Shape::ExpertsByReplicas:
    return {spec.experts, sizes.replica_width};
  }
  return {1};
}

std::string describe(const Argument &argument, const RouterSpec &spec) {
  const std::string_view dtype = argument.role == Role::Indices ? "i32 or i64" : name_of(argument.dtype);
  if (argument.role == Role::Scalar)
    return std::string(dtype);
  // A negative size stands for the launch argument of that number.
  constexpr std::array kSizeNames = {"rows", "table_rows", "replica_width", "load_size"};
  const RouteArgs placeholders = {.rows = -1, .table_rows = -2, .replica_width = -3, .load_size = -4};
  std::vector<std::string> sizes;
  for (const std::int64_t size : extents(argument.shape, spec, placeholders).list())
    sizes.push_back(size < 0 ? kSizeNames[-size - 1] : cat(size));
  return cat(dtype, " [", join(sizes, ", "), ']', argument.role == Role::OptionalInput ? ", or null" : "");
}

std::string describe_with_role(const Argument &argument, const RouterSpec &spec) {
  if (argument.role == Role::Counter)
    return "added to: " + describe(argument, spec);
  return (argument.role == Role::Output ? "out: " : "") + describe(argument, spec);
}

} // namespace moegen
