#include "Common/LateInputs.h"

#include <algorithm>

#include "Common/Routers.h"
#include "Reference/Samples.h"

namespace moegen::test {

RouterSpec spec_with_every_input(Guard guard) {
  RouterSpec spec = model_with("deepseek-v4-flash", R"({"vl_bias": "token_range"})");
  spec.guard = guard;
  return spec;
}

Tensors guarded_inputs(const RouterSpec &spec, bool all_padding) {
  Tensors inputs = sample_inputs(spec, 67, Sample::Hard, 4);
  if (all_padding && spec.guard == Guard::Count)
    inputs.at("valid_rows").set(0, 0);
  if (all_padding && spec.guard == Guard::Mask)
    std::ranges::fill(inputs.at("is_padding").bytes, 1);
  if (spec.select == Select::Sample)
    inputs.at("sample_mode").set(0, 1); // only a draw reads both the seed and the distribution
  return inputs;
}

std::vector<std::string> buffer_names(const RouterSpec &spec) {
  std::vector<std::string> names;
  for (const Argument &argument : arguments_of(spec))
    if (argument.role != Role::Scalar)
      names.emplace_back(argument.name);
  return names;
}

void spoil_inputs(const RouterSpec &spec, const Device &device, const DeviceCall &call, const Tensors &inputs) {
  for (const std::string &name : buffer_names(spec)) {
    if (!inputs.contains(name))
      continue;
    const std::string junk(inputs.at(name).bytes.size(), name == "is_padding" ? 0 : 0x5b);
    device.copy(call.address(name), junk.data(), junk.size());
  }
}

} // namespace moegen::test
