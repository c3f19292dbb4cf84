#include "Common/LateCall.h"

#include "Tensor/ArgumentTensors.h"

namespace moegen::test {

LateCall::LateCall(const AnySpec &spec, const Device &device, const Tensors &inputs)
    : device_(device), staged_(spec, device, inputs), call_(spec, device, inputs) {
  Tensors tensors = blank_outputs(spec, inputs);
  tensors.insert(inputs.begin(), inputs.end());
  if (const auto gate = gate_of(spec); gate && gate->constant_tables)
    tensors.erase("gate_weights");
  for (const Argument &argument : arguments_for(spec, inputs))
    if (const auto found = tensors.find(argument.name); found != tensors.end() && argument.role != Role::Scalar)
      copies_.push_back({call_.address(found->first), staged_.address(found->first), found->second.bytes.size()});
}

void LateCall::spoil() const {
  for (const Copy &copy : copies_)
    device_.copy(copy.target, std::string(copy.bytes, 0x5b).data(), copy.bytes);
  // What an earlier launch left there would hide a missing wait between two of the kernels.
  const RouteArgs &given = call_.bound().given;
  device_.copy(given.workspace, std::string(given.workspace_bytes, 0x5b).data(), given.workspace_bytes);
}

} // namespace moegen::test
