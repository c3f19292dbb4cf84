// Top-k of bf16 logits by one thread, for the fewest instructions. It takes the same time whatever the keys are.
//
// As in top_k_rank.cuh, the K runs of neighbouring experts with the best maxima hold every winner, under ties too.
// Those runs are read again and cut in four, until each is one expert. Maxima are taken two keys to an instruction, and
// a 16-bit key has room for its run's first expert, so a sorting network needs to move nothing else.
#pragma once

#include "core/half.cuh"
#include "core/intrinsics/pairs.cuh"
#include "core/network.cuh"
#include "route/winners.cuh"

namespace moe {

// Best first.
template <int K> struct BestCodes {
  static constexpr int kRoom = kNextPowerOfTwo<K>;
  u32 at[K] = {};

  template <int Count> MOE_FN explicit BestCodes(const u32 (&codes)[Count]) {
#pragma unroll
    for (int first = 0; first < Count; first += kRoom) {
      u32 both[2 * kRoom];
#pragma unroll
      for (int i = 0; i < kRoom; ++i) {
        both[i] = i < K ? at[i % K] : kNoKey;
        both[kRoom + i] = first + i < Count ? codes[(first + i) % Count] : kNoKey;
      }
      sort_range<kRoom, kRoom>(both);
      merge_halves<0, 2 * kRoom, 1>(both);
#pragma unroll
      for (int i = 0; i < K; ++i)
        at[i] = both[i];
    }
  }
};

// Of `Run` keys from `first` on. It skips NaN.
template <int Run, int Width> MOE_FN float run_maximum(const Chunk<bf16, Width> &keys, int first) {
  const auto word = [&](int key) { return keys.parts[key / 2 / keys.kPart].at[key / 2 % keys.kPart]; };
  if constexpr (Run == 1)
    return keys[first];
  u32 pair = word(first);
#pragma unroll
  for (int key = 2; key < Run; key += 2)
    pair = max_of_pairs(pair, word(first + key));
  return max(float_of(pair << 16), float_of(pair & 0xffff0000U));
}

// Cuts the `Width` experts from `first` on into runs, and writes a code for each.
template <int Width, int Run> MOE_FN void encode_runs(const bf16 *keys, u32 first, u32 *codes) {
  Chunk<bf16, Width> chunk;
  chunk.load_vector(keys + first);
#pragma unroll
  for (int i = 0; i < Width; i += Run)
    codes[i / Run] = with_expert(encode_key(run_maximum<Run>(chunk, i)), first + i);
}

template <int Run, int K> MOE_FN BestCodes<K> best_within(const bf16 *keys, const BestCodes<K> &runs) {
  if constexpr (Run == 1) {
    return runs;
  } else {
    u32 codes[4 * K];
#pragma unroll
    for (int i = 0; i < K; ++i)
      encode_runs<Run, Run / 4>(keys, expert_of(runs.at[i]), codes + 4 * i);
    return best_within<Run / 4>(keys, BestCodes<K>(codes));
  }
}

// The longest that leaves two runs for each winner.
template <int Experts, int K> MOE_FN constexpr int first_run() {
  int run = 1;
  while (Experts % (4 * run) == 0 && Experts / (4 * run) >= 2 * K)
    run *= 4;
  return run;
}

// `keys` is this thread's row, in shared memory.
// Called by: any thread. Shared memory: reads `keys`. Barriers: none.
template <class L, int K> MOE_FN Winners<L, K> top_k_thread(const bf16 *keys) {
  static_assert(L::kLanes == 1 && L::kExperts % 8 == 0);
  constexpr int kRun = first_run<L::kExperts, K>();
  constexpr int kWidth = kRun > 8 ? kRun : 8;
  u32 codes[L::kExperts / kRun];
#pragma unroll
  for (int first = 0; first < L::kExperts; first += kWidth)
    encode_runs<kWidth, kRun>(keys, first, codes + first / kRun);
  const BestCodes<K> best = best_within<kRun>(keys, BestCodes<K>(codes));
  Winners<L, K> winners;
#pragma unroll
  for (int rank = 0; rank < K; ++rank) {
    winners.ids.at[rank] = expert_of(best.at[rank]);
    winners.keys.at[rank] = decode_key(without_expert(best.at[rank]));
  }
  return winners;
}

} // namespace moe
