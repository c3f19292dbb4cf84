#include "StandIn.h"

#include <algorithm>
#include <cstring>

#include "Reference/Outputs.h"
#include "Runtime/CheckArguments.h"
#include "Spec/Binding.h"
#include "Spec/Names.h"

namespace moegen::python {
namespace {

// Calls `visit` with each of the first `rows` rows: where it is in the caller's memory, where packed, and its bytes.
template <class Visit>
void for_rows(const Argument &argument, const BoundArgs &bound, std::int64_t rows, const Visit &visit) {
  const Indices pointer = argument.pointer(bound);
  const std::int64_t bytes = (argument.inner ? argument.inner->in(bound) : 1) * pointer.element_bytes;
  const std::int64_t pitch = argument.stride ? argument.stride->in(bound)*pointer.element_bytes : bytes;
  for (std::int64_t row = 0; row < rows; ++row)
    visit(static_cast<char *>(const_cast<void *>(pointer.data)) + row * pitch, row * bytes, bytes);
}

Tensors read_inputs(std::span<const Argument> arguments, const BoundArgs &bound) {
  Tensors inputs;
  for (const Argument &argument : arguments) {
    if (!is_given_as_tensor(argument))
      continue;
    if (argument.role == Role::Scalar) {
      inputs.emplace(argument.name,
                     Tensor::of(DType::I64, {1}, {static_cast<double>(bound.at<std::int64_t>(argument.offset))}));
    } else if (argument.pointer(bound).data != nullptr || !argument.is_optional()) {
      Tensor tensor = Tensor::zeros(argument.pointer(bound).element_bytes == 8 ? DType::I64 : argument.dtype,
                                    argument.shape(bound));
      for_rows(argument, bound, tensor.shape.front(), [&](const char *row, std::int64_t at, std::int64_t bytes) {
        std::memcpy(tensor.bytes.data() + at, row, bytes);
      });
      inputs.emplace(argument.name, std::move(tensor));
    }
  }
  return inputs;
}

// The reference takes factors from the spec.
AnySpec with_factors(AnySpec spec, const BoundArgs &bound) {
  if (auto *router = std::get_if<RouterSpec>(&spec)) {
    router->scale = bound.scale;
    router->shared_weight = bound.shared_weight;
  }
  if (auto *activation = std::get_if<ActivationSpec>(&spec))
    for (const Constant &constant : kConstants)
      if (takes(activation->formula, constant))
        activation->*constant.in_spec = bound.constants.*constant.value;
  return spec;
}

// The reference gives the least length, and a launch pads a longer one.
void lengthen(Tensor &tensor, std::int64_t length, std::int64_t padding) {
  const std::int64_t least = tensor.size();
  tensor.shape = {length};
  tensor.bytes.resize(length * size_of(tensor.dtype));
  for (std::int64_t i = least; i < length; ++i)
    tensor.set(i, static_cast<double>(padding));
}

} // namespace

void stand_in_for_launch(const Signature &signature, BoundArgs bound) {
  const std::int64_t rows = bound.given.rows;
  const std::span<const Argument> arguments = signature.arguments.at(rows);
  const std::optional<SortSpec> sort = sort_of(signature.spec);
  if (rows == 0 && !sort)
    return;
  complete_sizes(signature.spec, arguments, bound);
  check_arguments(signature.spec, arguments, bound);

  Tensors outputs = run_in_float64(with_factors(signature.spec, bound), read_inputs(arguments, bound));
  if (sort && sort->sort == Sort::Blocks) {
    lengthen(outputs.at("sorted_ids"), bound.given.sort.sorted_length, rows * sort->top_k);
    lengthen(outputs.at("expert_ids"), bound.sorted_blocks, -1);
  }
  for (const Argument &argument : arguments) {
    if (!argument.is_written() || argument.pointer(bound).data == nullptr)
      continue;
    const Tensor &tensor = outputs.at(std::string(argument.name));
    std::int64_t written = argument.outer.in(bound);
    if (activation_of(signature.spec) && bound.given.valid_rows != nullptr)
      written = std::clamp<std::int64_t>(*bound.given.valid_rows, 0, rows);
    for_rows(argument, bound, written, [&](char *row, std::int64_t at, std::int64_t bytes) {
      std::memcpy(row, tensor.bytes.data() + at, bytes);
    });
  }
}

} // namespace moegen::python
