// Copying a token's scales to each of its positions. The threads that share a scale deal the slots out among them, so
// that one instruction stores it for them all.
#pragma once

#include "stream/scales.cuh"
#include "stream/slots.cuh"

namespace moe {

// With a scale for the whole row, every thread has it, and the first warp does the storing.
template <class R, class S> constexpr int kStorers = S::kGroups == 1 ? kMin<R::kVectors, 32> : kSharers<R, S>;

// Called by: any thread. Shared memory: none. Barriers: none.
template <class R, int K, class S>
MOE_FN auto load_dealt_positions(Place<R> place, const i32 *positions, S /*scales*/) {
  constexpr int kTurns = kCeilDiv<K, kStorers<R, S>>;
  const u32 storer = place.first % kSharers<R, S>;
  RowSlots<i32, kTurns> dealt;
#pragma unroll
  for (int turn = 0; turn < kTurns; ++turn) {
    const u32 k = turn * kStorers<R, S> + storer;
    dealt.at[turn] = storer < kStorers<R, S> && k < K ? positions[u64{place.row} * K + k] : -1;
  }
  return dealt;
}

// Called by: any thread. Shared memory: none. Barriers: none.
template <class R, int Turns, class S>
MOE_FN void scatter_scales(Place<R> place, const Quantized<R> &quantized, const RowSlots<i32, Turns> &dealt, S scales,
                           i64 sorted_rows) {
#pragma unroll
  for (int i = 0; i < (S::kGroups == 1 ? 1 : R::kUnroll); ++i) {
#pragma unroll
    for (int turn = 0; turn < Turns; ++turn)
      if (place.has(i) && is_within(dealt.at[turn], sorted_rows))
        scales.at(dealt.at[turn], place.vector(i) / kSharers<R, S>) = quantized.scales[i];
  }
}

} // namespace moe
