// Made-up inputs for a sort.
#include "Check/Dice.h"
#include "Check/Ranking.h"
#include "Kinds/Sort/Spec.h"

namespace moegen {
namespace {

// The large i64 values are in range if they are cut to 32 bits, and 2^16 is if it is cut to 16.
double out_of_range(int experts, DType dtype, Dice &dice) {
  if (dtype == DType::I64 && dice.chance(0.4))
    return dice.one_of({0x1p32, -0x1p32}) + dice.whole(0, experts - 1);
  return dice.one_of({-1, -1, -2, static_cast<double>(experts), 0x1p16, INT32_MAX, INT32_MIN});
}

// As a router gives them: a row's ids differ, if there are enough experts.
Tensor even_ids(const SortSpec &spec, std::int64_t rows, Dice &dice) {
  std::vector<int> deck = indices(0, spec.experts);
  return filled(spec.ids_dtype, {rows, spec.top_k}, [&, slot = std::int64_t{0}]() mutable {
    const std::int64_t place = slot++ % spec.top_k % spec.experts;
    std::swap(deck[place], deck[dice.between(place, spec.experts - 1)]);
    return deck[place];
  });
}

void harden(Tensor &ids, const SortSpec &spec, Dice &dice) {
  const double favourite = dice.whole(0, spec.experts - 1);
  const std::vector<std::function<double(double)>> kinds = {
      [&](double id) { return dice.chance(0.5) ? out_of_range(spec.experts, ids.dtype, dice) : id; },
      [&](double) { return favourite; },
      [](double) { return -1; },
      [&](double id) { return dice.chance(0.7) ? favourite : id; },
      [&](double) { return dice.chance(0.5) ? 0 : spec.experts - 1; },
  };
  for (std::int64_t row = 1; row < ids.shape[0]; row += 2)
    for (std::int64_t slot = row * spec.top_k; slot < (row + 1) * spec.top_k; ++slot)
      ids.set(slot, kinds[row / 2 % kinds.size()](ids.number(slot)));
}

Tensor expert_map(const SortSpec &spec, bool hard, Dice &dice) {
  const DType dtype = dice.chance(0.5) ? DType::I64 : DType::I32;
  if (hard)
    return filled(dtype, {spec.experts}, [&] {
      return dice.chance(0.3) ? out_of_range(local_experts(spec), dtype, dice) : dice.whole(0, local_experts(spec) - 1);
    });
  // A rank in the middle, which has a quarter of the experts unless the spec says how many.
  const int count = spec.sort_local_experts.value_or((spec.experts + 3) / 4);
  return filled(dtype, {spec.experts}, [count, local = -std::min(spec.experts / 4, spec.experts - count)]() mutable {
    const int id = local++;
    return id >= 0 && id < count ? id : -1;
  });
}

} // namespace

Tensors SortDefinition::sample(std::int64_t rows, Sample sample, std::uint64_t seed) const {
  Dice dice(seed);
  Tensors inputs = sample_sort_settings(spec(), rows, sample == Sample::Hard, seed + 1);
  inputs["ids"] = even_ids(spec(), rows, dice);
  if (sample == Sample::Hard)
    harden(inputs["ids"], spec(), dice);
  if (spec().sort == Sort::Ragged)
    inputs["weights"] = dice.normal_matrix(spec().weights_dtype, rows, spec().top_k, 1);
  return inputs;
}

Tensors sample_sort_settings(const SortSpec &spec, std::int64_t rows, bool hard, std::uint64_t seed) {
  // The rows are mixed in, so that one seed meets several block sizes.
  Dice dice(hard ? seed + rows : seed);
  Tensors inputs;
  if (has_block_size(spec)) {
    const double for_blocks = rows < 1024 ? 16 : 64;
    const double usual = spec.sort == Sort::Aligned ? 128 : for_blocks;
    inputs["block_size"] = Tensor::of(DType::I64, {1}, {hard ? dice.one_of({1, 2, 3, 7, 16, 48, 100}) : usual});
  }
  if (spec.sort == Sort::Masked) {
    // A hard capacity is too small for some experts.
    const std::int64_t even = rows * spec.top_k / spec.experts;
    const std::int64_t most = kMostRows / local_experts(spec);
    const double capacity = hard ? dice.one_of({1, 2, static_cast<double>(even + 1)}) : static_cast<double>(rows + 1);
    inputs["capacity"] = Tensor::of(DType::I64, {1}, {std::min(capacity, static_cast<double>(most))});
  }
  if (spec.sort_map != SortMap::None)
    inputs["expert_map"] = expert_map(spec, hard, dice);
  return inputs;
}

} // namespace moegen
