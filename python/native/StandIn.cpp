#include "StandIn.h"

#include <algorithm>
#include <cstring>
#include <numeric>

#include "Runtime/CheckArguments.h"
#include "Support/Json.h"

namespace moegen::python {
namespace {

// Calls `visit` with each row: where it is in the caller's memory, where it is when packed, and its bytes.
template <class Visit> void for_rows(const Argument &argument, const Frame &frame, const Visit &visit) {
  const ArgumentValue &value = frame[argument.slot];
  const std::vector<std::int64_t> shape = argument.shape_in(frame);
  const std::int64_t bytes = std::accumulate(shape.begin() + 1, shape.end(), value.element_bytes(), std::multiplies());
  const std::int64_t pitch = argument.stride ? argument.stride->in(frame)*value.element_bytes() : bytes;
  for (std::int64_t row = 0; row < shape.front(); ++row)
    visit(static_cast<char *>(value.pointer()) + row * pitch, row * bytes, bytes);
}

Tensor copy_of(const Argument &argument, const Frame &frame) {
  const DType dtype = frame[argument.slot].element_bytes() == 8 ? DType::I64 : argument.dtype;
  Tensor tensor = Tensor::zeros(dtype, argument.shape_in(frame));
  if (frame[argument.slot].pointer() != nullptr)
    for_rows(argument, frame, [&](const char *row, std::int64_t at, std::int64_t bytes) {
      std::memcpy(tensor.bytes.data() + at, row, bytes);
    });
  return tensor;
}

} // namespace

void stand_in_for_launch(const Keywords &keywords, Frame frame) {
  const Signature &signature = keywords.signature;
  if (!signature.has_work(frame))
    return;
  signature.complete(frame);
  check_arguments(signature, frame);

  // The reference takes factors from the spec. It is given the outputs too, since a kernel may leave some rows alone.
  const std::vector<Argument> arguments = signature.listed();
  Json factors = Json::object();
  Tensors inputs;
  for (const Argument &argument : arguments) {
    const ArgumentValue &value = frame[argument.slot];
    if (argument.role == Role::Factor)
      factors[std::string(argument.name)] = value.as<float>();
    else if (argument.role == Role::Number)
      inputs.emplace(argument.name, Tensor::of(DType::I64, {1}, {static_cast<double>(value.integer())}));
    else if (!argument.is_scalar() && (value.pointer() != nullptr || !argument.is_optional))
      inputs.emplace(argument.name, copy_of(argument, frame));
  }
  const Tensors outputs = keywords.spec->with(factors)->reference(inputs);
  for (const Argument &argument : arguments)
    if (argument.is_written() && frame[argument.slot].pointer() != nullptr)
      for_rows(argument, frame,
               [&, &tensor = outputs.at(std::string(argument.name))](char *row, std::int64_t at, std::int64_t bytes) {
                 std::memcpy(row, tensor.bytes.data() + at, bytes);
               });
}

} // namespace moegen::python
