// Drawing experts from a distribution, or dealing them out in turn.
#pragma once

#include "core/intrinsics/fast_log.cuh"
#include "route/expert_set.cuh"
#include "route/values.cuh"

namespace moe {

// The state of sampling in this launch.
struct Sampler {
  static constexpr i32 kTopK = 0;
  static constexpr i32 kDraw = 1;
  static constexpr i32 kRoundRobin = 2;
  u64 seed;
  i64 offset;
  i32 mode;
};

// A null `mode` means to draw.
// Called by: any thread. Shared memory: none. Barriers: none.
MOE_FN Sampler load_sampler(const i64 *seed, const i32 *mode) {
  return {static_cast<u64>(seed[0]), seed[1], mode == nullptr ? Sampler::kDraw : *mode};
}

// Philox4x32-10 (Salmon, Moraes, Dror and Shaw, 2011), keyed on the seed, for four neighbouring experts.
MOE_FN Vector<u32, 4> random_words(const Sampler &sampler, u32 row, u32 quad) {
  const auto offset = static_cast<u64>(sampler.offset);
  Vector<u32, 4> x = {{quad, row, static_cast<u32>(offset), static_cast<u32>(offset >> 32)}};
#pragma unroll
  for (u32 round = 0; round < 10; ++round) {
    const u64 left = u64{0xd2511f53U} * x.at[0];
    const u64 right = u64{0xcd9e8d57U} * x.at[2];
    const u32 low_key = static_cast<u32>(sampler.seed) + round * 0x9e3779b9U;
    const u32 high_key = static_cast<u32>(sampler.seed >> 32) + round * 0xbb67ae85U;
    x = {{static_cast<u32>(right >> 32) ^ x.at[1] ^ low_key, static_cast<u32>(right),
          static_cast<u32>(left >> 32) ^ x.at[3] ^ high_key, static_cast<u32>(left)}};
  }
  return x;
}

// Selects, since an index that is not constant would put the words in local memory.
MOE_FN u32 word_at(const Vector<u32, 4> &words, u32 index) {
  const u32 even = index < 2 ? words.at[0] : words.at[2];
  const u32 odd = index < 2 ? words.at[1] : words.at[3];
  return index % 2 == 0 ? even : odd;
}

// Each expert waits for an exponential time over its probability, and they are drawn in the order of arrival. As a
// logarithm the key suits any scale, and a probability that is not positive ranks last.
MOE_FN float arrival_key(float probability, u32 random) {
  const float uniform = sub(float_of(0x3f800000U | random >> 9), 1.0F - 0x1p-24F);
  return sub(fast_log2_of_any(probability), fast_log2(max(-fast_log2(uniform), 0x1p-25F)));
}

// When drawing, the best of these keys are a draw without replacement. Otherwise they are `keys`.
// Called by: any thread. Shared memory: none. Barriers: none.
template <class L>
MOE_FN PerExpert<L> draw_keys(Row row, const Sampler &sampler, const PerExpert<L> &distribution, PerExpert<L> keys) {
  if (sampler.mode == Sampler::kTopK || sampler.mode == Sampler::kRoundRobin)
    return keys;
  constexpr int kRun = kEvenShare<L::kWidth, 4>;
#pragma unroll
  for (int first = 0; first < L::kSlots; first += kRun) {
    const Vector<u32, 4> words = random_words(sampler, row.index, L::expert(first) / 4);
#pragma unroll
    for (int i = 0; i < kRun; ++i)
      keys.at[first + i] =
          arrival_key(distribution.at[first + i], word_at(words, kRun == 4 ? i : L::expert(first + i) % 4));
  }
  return keys;
}

// Draws ignore groups.
// Called by: any thread. Shared memory: none. Barriers: none.
template <class L, int Run> MOE_FN ExpertSet<L, Run> open_to_draws(const Sampler &sampler, ExpertSet<L, Run> kept) {
  const auto all = all_experts<L>();
#pragma unroll
  for (int word = 0; word < kept.kWords; ++word)
    kept.words[word] = sampler.mode == Sampler::kTopK ? kept.words[word] : all.words[word];
  return kept;
}

// In round robin, column j gets (offset + row * K + j) mod E. Otherwise they are `ids`.
// Called by: any thread. Shared memory: none. Barriers: none.
template <class L, int K> MOE_FN Columns<L, i32, K> deal_ids(Row row, const Sampler &sampler, Columns<L, i32, K> ids) {
  if (sampler.mode != Sampler::kRoundRobin)
    return ids;
  const auto first = static_cast<u32>(sampler.offset % L::kExperts + L::kExperts) + row.index % L::kExperts * K;
#pragma unroll
  for (int slot = 0; slot < ids.kSlots; ++slot)
    ids.at[slot] = static_cast<i32>((first + ids.column(slot)) % L::kExperts);
  return ids;
}

} // namespace moe
