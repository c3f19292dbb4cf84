#include "Kinds/Rows/Samples.h"

#include <algorithm>

#include "Support/Errors.h"

namespace moegen {
namespace {

constexpr int kUsualExperts = 64;
constexpr std::int64_t kAlignment = 16;

std::int64_t round_up(std::int64_t value, std::int64_t multiple) {
  return (value + multiple - 1) / multiple * multiple;
}

// Where each expert's rows start, and then the buffer's end.
std::vector<std::int64_t> starts_of(const std::vector<std::int64_t> &counts, Padding padding) {
  const std::int64_t capacity = round_up(std::ranges::max(counts), 4);
  std::vector<std::int64_t> starts = {0};
  for (const std::int64_t count : counts)
    starts.push_back(starts.back() + (padding == Padding::Masked
                                          ? capacity
                                          : round_up(count, padding == Padding::Indexed ? kAlignment : 1)));
  return starts;
}

} // namespace

Tensor sample_rows(DType dtype, std::int64_t rows, int width, Sample sample, double largest, Dice &dice) {
  Tensor matrix = dice.normal_matrix(dtype, rows, width, 1.5);
  if (sample == Sample::Ordinary)
    return matrix;
  const double rare = 2.0 / width;
  const std::vector<std::function<double(double)>> kinds = {
      [&](double x) { return dice.chance(rare) ? kNan : x; },
      [&](double /*x*/) { return dice.one_of({0.0, -0.0}); },
      [&](double x) { return dice.chance(rare) ? std::copysign(kInfinity, x) : x; },
      [](double x) { return x * 1e-6; }, // below an epsilon, and some scales' floors
      [&](double x) { return dice.chance(rare) ? std::copysign(largest, x) : x; },
      [&](double x) { return std::ldexp(x, static_cast<int>(dice.between(-16, 8))); }, // all of fp8's range
      [](double x) { return x * 1e-12; },
  };
  for (std::int64_t row = 1; row < rows; row += 2)
    for (std::int64_t i = row * width; i < (row + 1) * width; ++i)
      matrix.set(i, kinds[row / 2 % kinds.size()](matrix.number(i)));
  return matrix;
}

void add_tensor_scale(Tensors &inputs, const Quantization &quantization, Sample sample) {
  // With the smaller one, some values saturate.
  if (quantization.quantize == Quantize::Tensor)
    inputs["tensor_scale"] = Tensor::of(DType::F32, {1}, {sample == Sample::Hard ? 0.003 : 0.03});
}

SortedSlots sample_slots(const SlotLayout &layout, std::int64_t rows, Sample sample, Dice &dice) {
  const bool is_masked = layout.padding == Padding::Masked;
  const int experts = is_masked ? layout.experts : kUsualExperts;
  const std::int64_t slots = rows * layout.top_k;
  if (slots * layout.width > 1 << 30)
    refuse(rows, " rows would take more than the limit of 2^30 made-up elements in expert order");
  std::vector<std::int64_t> ids(slots);
  std::vector<std::int64_t> counts(experts);
  for (std::int64_t &id : ids)
    ++counts[id = dice.between(0, experts - 1)];
  const std::vector<std::int64_t> starts = starts_of(counts, layout.padding);

  // A few spare rows leave the last of any run of 4 or 32 partial.
  SortedSlots sorted = {.positions = Tensor::zeros(DType::I32, {rows, layout.top_k}),
                        .sorted_rows = starts.back() + (sample == Sample::Hard && !is_masked && rows > 0 ? 3 : 0)};
  sorted.marks = filled(DType::I32, {is_masked ? experts : sorted.sorted_rows}, [&] { return is_masked ? 0 : -1; });
  std::vector<std::int64_t> placed(experts);
  for (std::int64_t slot = 0; slot < slots; ++slot) {
    if (sample == Sample::Hard && dice.chance(0.25)) {
      sorted.positions.set(slot, dice.one_of({-1, -1, -0x1p31, 0x1p31 - 1, static_cast<double>(sorted.sorted_rows)}));
      continue;
    }
    const std::int64_t expert = ids[slot];
    const std::int64_t position = starts[expert] + placed[expert]++;
    sorted.positions.set(slot, static_cast<double>(position));
    sorted.marks.set(is_masked ? expert : position, static_cast<double>(is_masked ? placed[expert] : expert));
  }
  return sorted;
}

} // namespace moegen
