#include "Common/Placements.h"

#include "Common/Assertions.h"
#include "Common/LayoutHazards.h"
#include "Reference/Samples.h"
#include "Spec/Binding.h"
#include "Spec/Names.h"
#include "Tensor/ArgumentTensors.h"
#include "Tuning/DeviceCall.h"

namespace moegen::test {
namespace {

constexpr std::size_t kGuardBytes = 16 << 10;
// As any float it is huge, and as an integer it is out of range.
constexpr char kFiller = 0x7b;

struct Placement {
  int offset; // in elements, like the gap
  int gap;
};

// A tensor on the device, with filler before, between and after its rows.
class Placed {
public:
  Placed(const Device &device, const Tensor &tensor, Placement placement, std::size_t bytes_after)
      : device_(device), tensor_(tensor), rows_(placement.gap == 0 ? 1 : tensor.shape.front()),
        length_(tensor.bytes.size() / rows_), pitch_(length_ + placement.gap * size_of(tensor.dtype)),
        start_(kGuardBytes + placement.offset * size_of(tensor.dtype)),
        size_(start_ + (rows_ - 1) * pitch_ + length_ + bytes_after), memory_(device.allocate(size_)) {
    device.copy(memory_.get(), image_of(tensor).data(), size_);
  }

  [[nodiscard]] void *address() const { return static_cast<char *>(memory_.get()) + start_; }

  // What it holds now. The filler must be intact.
  [[nodiscard]] Tensor read() const {
    std::string image(size_, '\0');
    device_.copy(image.data(), memory_.get(), size_);
    Tensor now = tensor_;
    for (std::size_t row = 0; row < rows_; ++row)
      image.copy(&now.bytes[row * length_], length_, start_ + row * pitch_);
    EXPECT_TRUE(image == image_of(now)) << "bytes outside it were written";
    return now;
  }

private:
  [[nodiscard]] std::string image_of(const Tensor &tensor) const {
    std::string image(size_, kFiller);
    for (std::size_t row = 0; row < rows_; ++row)
      tensor.bytes.copy(&image[start_ + row * pitch_], length_, row * length_);
    return image;
  }

  const Device &device_;
  Tensor tensor_;
  std::size_t rows_, length_, pitch_, start_, size_;
  std::shared_ptr<void> memory_;
};

Tensors with_blank_outputs(const AnySpec &spec, Tensors inputs) {
  inputs.merge(blank_outputs(spec, inputs));
  return inputs;
}

// Every tensor, after the launch.
Tensors run_placed(const Plan &plan, const Device &device, const Tensors &inputs, Placement placement) {
  Tensors tensors = with_blank_outputs(plan.spec(), inputs);
  BoundArgs bound = scalars_of(plan.spec(), inputs);
  std::map<std::string, Placed> placed;
  for (const Argument &argument : arguments_for(plan.spec(), inputs)) {
    const auto tensor = tensors.find(argument.name);
    if (argument.role == Role::Scalar || tensor == tensors.end())
      continue;
    const Placement own = {placement.offset, argument.stride ? placement.gap : 0};
    // An input ends with its memory, so that a sanitizer sees any read past it.
    const auto entry =
        placed.try_emplace(tensor->first, device, tensor->second, own, argument.is_written() ? kGuardBytes : 0).first;
    argument.point(bound, entry->second.address(), tensor->second.dtype);
    if (argument.stride)
      bound.at<std::int64_t>(argument.stride->offset) += own.gap;
  }
  bound.given.workspace_bytes = workspace_bytes(plan.spec(), rows_of(inputs));
  const Tensor junk = {DType::Bool, {}, std::string(bound.given.workspace_bytes, kFiller)};
  bound.given.workspace =
      placed.try_emplace("workspace", device, junk, Placement{}, kGuardBytes).first->second.address();

  plan.launch(bound, nullptr);
  for (const auto &[name, tensor] : placed) {
    SCOPED_TRACE(name);
    tensors[name] = tensor.read();
  }
  return tensors;
}

} // namespace

void expect_any_placement_works(const Plan &plan, const Device &device, std::int64_t rows) {
  const Tensors inputs = sample_inputs(plan.spec(), rows, Sample::Hard, 2);
  Tensors expected = run_plan(plan, device, inputs);
  expected.insert(inputs.begin(), inputs.end());
  std::vector<Placement> placements = {{1, 0}};
  // A gap of 8 keeps vectors aligned, and a gap of 1 does not.
  if (std::ranges::any_of(arguments_for(plan.spec(), inputs),
                          [](const Argument &one) { return one.stride.has_value(); }))
    placements.insert(placements.end(), {{0, 8}, {0, 1}});
  for (const Placement placement : placements)
    EXPECT_TRUE(same_bits(run_placed(plan, device, inputs, placement), expected))
        << rows << " rows, offset " << placement.offset << ", gap " << placement.gap;
}

void expect_huge_strides_work(const Plan &plan, const Device &device,
                              const std::function<std::shared_ptr<void>(std::size_t bytes)> &reserve) {
  constexpr std::int64_t kRows = 3;
  const Tensors inputs = sample_inputs(plan.spec(), kRows, Sample::Ordinary, 3);
  for (const Argument &argument : arguments_for(plan.spec(), inputs)) {
    if (!argument.stride)
      continue;
    Tensor matrix = with_blank_outputs(plan.spec(), inputs).find(argument.name)->second;
    const std::size_t length = matrix.bytes.size() / kRows;
    const std::size_t pitch = kHugeStride * size_of(matrix.dtype);
    const std::shared_ptr<void> memory = reserve((kRows - 1) * pitch + length);
    const auto row_at = [&](std::int64_t row) { return static_cast<char *>(memory.get()) + row * pitch; };
    for (std::int64_t row = 0; row < kRows; ++row)
      device.copy(row_at(row), &matrix.bytes[row * length], length);

    const DeviceCall call(plan.spec(), device, inputs);
    BoundArgs bound = call.bound();
    argument.point(bound, memory.get(), matrix.dtype);
    bound.at<std::int64_t>(argument.stride.value().offset) = kHugeStride;
    plan.launch(bound, nullptr);

    for (std::int64_t row = 0; row < kRows; ++row)
      device.copy(&matrix.bytes[row * length], row_at(row), length);
    Tensors outputs = call.outputs();
    outputs[std::string(argument.name)] = matrix;
    EXPECT_TRUE(routes_right(plan.spec(), inputs, outputs)) << argument.name;
  }
}

void expect_no_rows_work(const Plan &plan, const Device &device, const std::function<void(const BoundArgs &)> &launch) {
  EXPECT_NO_THROW(launch(usual_arguments(plan.spec())));
  if (!sort_of(plan.spec()))
    return;
  const DeviceCall call(plan.spec(), device, sample_inputs(plan.spec(), 0, Sample::Ordinary, 0));
  BoundArgs bound = usual_arguments(plan.spec());
  bound.given.sort = call.bound().given.sort;
  launch(bound);
  const Tensors outputs = call.outputs();
  for (const char *name : {"num_tokens_post_pad", "counts", "offsets", "routed_rows"})
    if (const auto found = outputs.find(name); found != outputs.end())
      EXPECT_TRUE(found->second == Tensor::zeros(DType::I32, found->second.shape)) << name;
}

} // namespace moegen::test
