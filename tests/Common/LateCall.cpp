#include "Common/LateCall.h"

#include <algorithm>

#include "Check/ArgumentTensors.h"
#include "Common/Assertions.h"

namespace moegen::test {
namespace {

constexpr char kJunk = 0x5b;

// As a flag, junk is true, which a mask of all padding is too. So flags are turned over.
std::string junk_for(const Tensor &tensor) {
  std::string junk = tensor.bytes;
  for (char &byte : junk)
    byte = tensor.dtype == DType::Bool ? static_cast<char>(byte == 0) : kJunk;
  return junk;
}

} // namespace

LateCall::LateCall(const Spec &spec, const Device &device, const Tensors &inputs,
                   const std::vector<std::string> &constants)
    : spec_(spec), device_(device), inputs_(inputs), staged_(spec, device, inputs), call_(spec, device, inputs) {
  const Signature signature = spec->signature();
  Tensors tensors = blank_outputs(signature, inputs);
  tensors.insert(inputs.begin(), inputs.end());
  for (const Argument &argument : signature.listed()) {
    const auto found = tensors.find(argument.name);
    if (found == tensors.end() || argument.is_scalar() || std::ranges::count(constants, found->first) > 0)
      continue;
    const auto &[name, tensor] = *found;
    copies_.push_back({call_.address(name), staged_.address(name), tensor.bytes.size()});
    junk_.emplace_back(call_.address(name), junk_for(tensor));
  }
  // What an earlier launch left there would hide a missing wait between two of the kernels.
  junk_.emplace_back(call_.address("workspace"), std::string(signature.workspace_bytes(frame()), kJunk));
}

void LateCall::spoil() const {
  for (const auto &[target, junk] : junk_)
    device_.copy(target, junk.data(), junk.size());
}

testing::AssertionResult LateCall::is_right() const {
  const Tensors outputs = call_.outputs();
  if (outputs == right_outputs_)
    return testing::AssertionSuccess();
  const testing::AssertionResult result = routes_right(spec_, inputs_, outputs);
  if (result)
    right_outputs_ = outputs;
  return result;
}

} // namespace moegen::test
