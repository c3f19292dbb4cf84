#include "Common/LayoutHazards.h"

#include "Common/Assertions.h"
#include "Reference/Samples.h"
#include "Spec/Names.h"
#include "Support/Text.h"
#include "Tensor/ArgumentTensors.h"
#include "Tuning/DeviceCall.h"

namespace moegen::test {
namespace {

constexpr std::int64_t kRows = 37; // no block is full
constexpr std::int64_t kHugeStrideRows = 3;

std::shared_ptr<void> upload(const Device &device, const std::string &bytes) {
  std::shared_ptr<void> memory = device.allocate(bytes.size());
  device.copy(memory.get(), bytes.data(), bytes.size());
  return memory;
}

char *past(const std::shared_ptr<void> &memory, std::size_t bytes) { return static_cast<char *>(memory.get()) + bytes; }

// The matrix's rows, `stride` apart from element `offset` on. It ends with the last row, to expose reads past that.
std::string spread(const Tensor &matrix, std::int64_t stride, std::int64_t offset) {
  const std::int64_t rows = matrix.shape[0];
  const std::int64_t columns = matrix.shape[1];
  const std::int64_t size = offset + (rows - 1) * stride + columns;
  const std::int64_t width = size_of(matrix.dtype);
  std::string bytes = Tensor::of(matrix.dtype, {size}, std::vector(size, 1e30)).bytes;
  for (std::int64_t row = 0; row < rows; ++row)
    matrix.bytes.copy(&bytes[(offset + row * stride) * width], columns * width, row * columns * width);
  return bytes;
}

} // namespace

RouterSpec awkward_spec(DType logits_dtype) {
  return {.experts = 60, .top_k = 4, .score = "sigmoid", .bias = Bias::Score, .logits_dtype = logits_dtype};
}

std::size_t huge_stride_bytes(const RouterSpec &spec) {
  return ((kHugeStrideRows - 1) * kHugeStride + spec.experts) * size_of(spec.logits_dtype);
}

void LayoutHazards::expect_strides_are_honoured() const {
  const Tensors inputs = sample_inputs(spec, kRows, Sample::Hard, 1);
  const DeviceCall packed(spec, device, inputs);
  launch(packed.args());
  ASSERT_TRUE(routes_right(spec, inputs, packed.outputs()));

  Tensor bias = inputs.at("bias");
  bias.shape = {1, spec.experts};
  for (const std::int64_t stride : {60, 61, 64}) {
    for (const std::int64_t offset : {0, 1}) {
      const auto logits_memory = upload(device, spread(inputs.at("logits"), stride, offset));
      const auto bias_memory = upload(device, spread(bias, 0, offset));
      const DeviceCall call = packed.with_private_outputs();
      RouteArgs args = call.args();
      args.logits = past(logits_memory, offset * size_of(spec.logits_dtype));
      args.row_stride = stride;
      args.bias = static_cast<const float *>(bias_memory.get()) + offset;
      launch(args);
      EXPECT_TRUE(same_bits(call.outputs(), packed.outputs())) << "stride " << stride << ", offset " << offset;
    }
  }
}

void LayoutHazards::expect_huge_stride_is_honoured(void *memory) const {
  const Tensors inputs = sample_inputs(spec, kHugeStrideRows, Sample::Ordinary, 2);
  const std::int64_t width = size_of(spec.logits_dtype);
  for (std::int64_t row = 0; row < kHugeStrideRows; ++row)
    device.copy(static_cast<char *>(memory) + row * kHugeStride * width,
                &inputs.at("logits").bytes[row * spec.experts * width], spec.experts * width);
  const DeviceCall call(spec, device, inputs);
  RouteArgs args = call.args();
  args.logits = memory;
  args.row_stride = kHugeStride;
  launch(args);
  EXPECT_TRUE(routes_right(spec, inputs, call.outputs()));
}

void LayoutHazards::expect_only_outputs_are_written() const {
  // Longer than any block's outputs, and only aligned to an element.
  const std::string guard((64 << 10) + 4, '\xa5');
  const Tensors inputs = sample_inputs(spec, kRows, Sample::Ordinary, 3);
  Tensors outputs = blank_outputs(spec, inputs);
  std::map<std::string, std::shared_ptr<void>> memory;
  for (const auto &[name, blank] : outputs)
    memory[name] = upload(device, cat(guard, blank.bytes, guard));

  const DeviceCall call(spec, device, inputs);
  RouteArgs args = call.args();
  args.weights = past(memory["weights"], guard.size());
  args.ids = past(memory["ids"], guard.size());
  launch(args);

  for (auto &[name, tensor] : outputs) {
    std::string bytes(tensor.bytes.size() + 2 * guard.size(), '\0');
    device.copy(bytes.data(), memory[name].get(), bytes.size());
    EXPECT_TRUE(bytes.starts_with(guard)) << "bytes before " << name << " were written";
    EXPECT_TRUE(bytes.ends_with(guard)) << "bytes after " << name << " were written";
    tensor.bytes = bytes.substr(guard.size(), tensor.bytes.size());
  }
  EXPECT_TRUE(routes_right(spec, inputs, outputs));
}

} // namespace moegen::test
