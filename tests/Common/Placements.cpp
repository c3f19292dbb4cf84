#include "Common/Placements.h"

#include <algorithm>

#include "Check/ArgumentTensors.h"
#include "Common/Assertions.h"
#include "Tuning/DeviceCall.h"

namespace moegen::test {
namespace {

constexpr std::int64_t kHugeStride = std::int64_t{1} << 30;
// Longer than any block's outputs.
constexpr std::size_t kGuardBytes = 64 << 10;
// As any float it is huge, and as an integer it is out of range.
constexpr char kFiller = 0x7b;

// A tensor on the device, with filler before, between and after its rows.
class Placed {
public:
  Placed(const Device &device, const Tensor &tensor, int offset, int gap, std::size_t bytes_after)
      : device_(device), tensor_(tensor), rows_(gap == 0 ? 1 : tensor.shape.front()),
        length_(tensor.bytes.size() / rows_), pitch_(length_ + gap * size_of(tensor.dtype)),
        start_(kGuardBytes + offset * size_of(tensor.dtype)),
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

Tensors with_blank_outputs(const Signature &signature, Tensors inputs) {
  inputs.merge(blank_outputs(signature, inputs));
  return inputs;
}

// Every tensor, after the launch.
Tensors run_placed(const Plan &plan, const Device &device, const Tensors &inputs, Placement placement) {
  const Signature &signature = plan.signature();
  Tensors tensors = with_blank_outputs(signature, inputs);
  Frame frame = scalars_of(signature, inputs);
  std::map<std::string, Placed> placed;
  for (const Argument &argument : signature.listed()) {
    const auto found = tensors.find(argument.name);
    if (argument.is_scalar() || found == tensors.end())
      continue;
    const auto &[name, tensor] = *found;
    const int offset = argument.is_written() ? placement.output_offset : placement.input_offset;
    const int gap = argument.stride ? placement.gap : 0;
    // An input ends with its memory, so that a sanitizer sees any read past it.
    const auto entry =
        placed.try_emplace(name, device, tensor, offset, gap, argument.is_written() ? kGuardBytes : 0).first;
    frame[argument.slot].point(entry->second.address(), size_of(tensor.dtype));
    if (argument.stride)
      frame[argument.stride->slot()].set(tensor.shape.at(1) + gap);
  }
  const Tensor junk = {DType::Bool, {}, std::string(signature.workspace_bytes(frame), kFiller)};
  const auto workspace = placed.try_emplace("workspace", device, junk, 0, 0, kGuardBytes).first;
  frame[signature.workspace_slot()].set(workspace->second.address());
  frame[signature.workspace_bytes_slot()].set(junk.bytes.size());

  plan.launch(frame, nullptr);
  for (const auto &[name, tensor] : placed) {
    SCOPED_TRACE(name);
    tensors[name] = tensor.read();
  }
  return tensors;
}

} // namespace

bool has_strides(const std::vector<Argument> &arguments) {
  return std::ranges::any_of(arguments, [](const Argument &one) { return one.stride.has_value(); });
}

void expect_any_placement_works(const Plan &plan, const Device &device, std::int64_t rows,
                                const std::vector<Placement> &more) {
  const Tensors inputs = sample_inputs(plan.spec(), rows, Sample::Hard, 2);
  Tensors expected = run_plan(plan, device, inputs);
  ASSERT_TRUE(routes_right(plan.spec(), inputs, expected));
  expected.insert(inputs.begin(), inputs.end());
  std::vector<Placement> placements = {{.input_offset = 1, .output_offset = 1}};
  // A gap of 8 keeps vectors aligned, and a gap of 1 does not.
  if (has_strides(plan.signature().listed()))
    placements.insert(placements.end(), {{.gap = 8}, {.gap = 1}});
  placements.insert(placements.end(), more.begin(), more.end());
  for (const Placement placement : placements) {
    SCOPED_TRACE(testing::Message() << "inputs " << placement.input_offset << " off, outputs "
                                    << placement.output_offset << " off, gap " << placement.gap);
    EXPECT_TRUE(same_bits(run_placed(plan, device, inputs, placement), expected));
  }
}

void expect_huge_strides_work(const Plan &plan, const Device &device,
                              const std::function<std::shared_ptr<void>(std::size_t bytes)> &reserve) {
  const Tensors inputs = sample_inputs(plan.spec(), kHugeStrideRows, Sample::Ordinary, 3);
  for (const Argument &argument : plan.signature().listed()) {
    if (!argument.stride)
      continue;
    const std::string name(argument.name);
    Tensor matrix = with_blank_outputs(plan.signature(), inputs).at(name);
    const std::int64_t rows = matrix.shape.front();
    const std::size_t length = matrix.bytes.size() / rows;
    const std::size_t pitch = kHugeStride * size_of(matrix.dtype);
    const std::shared_ptr<void> memory = reserve((rows - 1) * pitch + length);
    const auto row_at = [&](std::int64_t row) { return static_cast<char *>(memory.get()) + row * pitch; };
    for (std::int64_t row = 0; row < rows; ++row)
      device.copy(row_at(row), &matrix.bytes[row * length], length);

    const DeviceCall call(plan.spec(), device, inputs);
    Frame frame = call.frame();
    frame[argument.slot].set(memory.get());
    frame[argument.stride.value().slot()].set(kHugeStride);
    plan.launch(frame, nullptr);

    for (std::int64_t row = 0; row < rows; ++row)
      device.copy(&matrix.bytes[row * length], row_at(row), length);
    Tensors outputs = call.outputs();
    outputs[name] = matrix;
    EXPECT_TRUE(routes_right(plan.spec(), inputs, outputs)) << name;
  }
}

void expect_no_rows_work(const Plan &plan, const Device &device, const Launcher &launch) {
  const Signature &signature = plan.signature();
  EXPECT_NO_THROW(launch(signature.usual()));
  if (std::ranges::none_of(signature.arguments(), &Argument::is_total))
    return;
  const DeviceCall call(plan.spec(), device, sample_inputs(plan.spec(), 0, Sample::Ordinary, 0));
  Frame frame = signature.usual();
  for (const Argument &argument : signature.arguments())
    if (argument.role == Role::Output || argument.role == Role::Number)
      frame[argument.slot] = call.frame()[argument.slot];
  launch(frame);
  for (const auto &[name, tensor] : call.outputs())
    if (signature.at(name).role == Role::Output)
      EXPECT_TRUE(tensor == Tensor::zeros(tensor.dtype, tensor.shape)) << name;
}

} // namespace moegen::test
