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
#define GIVEN(field, role, dtype, shape) {#field, Role::role, dtype, Shape::shape, offsetof(BoundArgs, given.field)}
  add(true, GIVEN(rows, Scalar, DType::I64, One));
  add(true, GIVEN(logits, Input, spec.logits_dtype, RowsByExperts));
  add(true, GIVEN(row_stride, Scalar, DType::I64, One));
  add(true, GIVEN(weights, Output, spec.weights_dtype, RowsByColumns));
  add(true, GIVEN(ids, Output, spec.ids_dtype, RowsByColumns));
  add(true, {"scale", Role::Scalar, DType::F32, Shape::One, offsetof(BoundArgs, scale)});
  add(spec.bias != Bias::None, GIVEN(bias, Input, DType::F32, Experts));
  add(spec.vl_bias != VlBias::None, GIVEN(bias_vl, Input, DType::F32, Experts));
  add(spec.vl_bias == VlBias::TokenRange, GIVEN(token_ids, Indices, DType::I32, Rows));
  add(spec.vl_bias == VlBias::TokenRange, GIVEN(image_token_lo, Scalar, DType::I64, One));
  add(spec.guard == Guard::Count, GIVEN(valid_rows, Input, DType::I32, One));
  add(spec.guard == Guard::Mask, GIVEN(is_padding, Input, DType::Bool, Rows));
#undef GIVEN
  return all;
}

Extents extents(Shape shape, const RouterSpec &spec, std::int64_t rows) {
  switch (shape) {
  case Shape::One:
    break;
  case Shape::Rows:
    return {rows};
  case Shape::Experts:
    return {spec.experts};
  case Shape::RowsByExperts:
    return {rows, spec.experts};
  case Shape::RowsByColumns:
    return {rows, output_columns(spec)};
  }
  return {1};
}

std::string describe(const Argument &argument, const RouterSpec &spec) {
  const std::string_view dtype = argument.role == Role::Indices ? "i32 or i64" : name_of(argument.dtype);
  if (argument.role == Role::Scalar)
    return std::string(dtype);
  return cat(dtype, " [", replace_all(join(extents(argument.shape, spec, -1).list(), ", "), "-1", "rows"), ']');
}

} // namespace moegen
