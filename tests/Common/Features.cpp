#include "Common/Features.h"

#include "Common/Assertions.h"
#include "Common/Routers.h"
#include "Reference/Samples.h"
#include "Spec/Arguments.h"
#include "Tuning/DeviceCall.h"

namespace moegen::test {
namespace {

struct Variant {
  const char *name;
  Sample kind;
  DType indices;
  int sample_mode;
  bool far_out_of_range = false;
};

constexpr auto kVariants = std::to_array<Variant>({
    {"ordinary rows", Sample::Ordinary, DType::I32, 1},
    {"hard rows, i32", Sample::Hard, DType::I32, 0},
    {"hard rows, i64", Sample::Hard, DType::I64, 1},
    {"wild indices, i32", Sample::Ordinary, DType::I32, 2, true},
    {"wild indices, i64", Sample::Hard, DType::I64, 1, true},
});

Tensor indices_for(const Variant &variant, const Tensor &sample) {
  // Cut to 32 bits, the i64 values would be in range.
  const auto wild = variant.indices == DType::I64 ? std::array{0x1p32 + 1, -0x1p63, -0x1p32 + 2, 0x1p62}
                                                  : std::array{0x1p31 - 1, -0x1p31, -2.0, 0x1p16 + 1};
  Tensor indices = Tensor::zeros(variant.indices, sample.shape);
  for (std::int64_t i = 0; i < indices.size(); ++i)
    indices.set(i, variant.far_out_of_range && i % 5 == 0 ? wild[i / 5 % wild.size()] : sample.number(i));
  return indices;
}

Tensors inputs_for(const Variant &variant, const RouterSpec &spec, std::int64_t rows) {
  Tensors inputs = sample_inputs(spec, rows, variant.kind, 1);
  for (const Argument &argument : arguments_of(spec))
    if (const std::string name(argument.name); argument.role == Role::Indices)
      inputs.at(name) = indices_for(variant, inputs.at(name));
  if (spec.select == Select::Sample)
    inputs.at("sample_mode").set(0, variant.sample_mode);
  return inputs;
}

} // namespace

testing::AssertionResult every_family_routes_right(const RouterSpec &spec, const Device &device, std::int64_t rows) {
  std::array<Tensors, kVariants.size()> first;
  for (const Schedule &schedule : one_of_each_family(spec)) {
    const Plan plan(spec, device, schedule);
    for (std::size_t i = 0; i < kVariants.size(); ++i) {
      const Tensors inputs = inputs_for(kVariants[i], spec, rows);
      const Tensors outputs = run_plan(plan, device, inputs);
      testing::AssertionResult result =
          first[i].empty() ? routes_right(spec, inputs, outputs) : same_bits(outputs, first[i]);
      if (!result)
        return result << " (" << kVariants[i].name << ", " << schedule.name() << ')';
      first[i] = outputs;
    }
  }
  return testing::AssertionSuccess();
}

void overwrite(const Device &device, void *buffer, const Tensor &tensor) {
  device.copy(buffer, tensor.bytes.data(), tensor.bytes.size());
}

} // namespace moegen::test
