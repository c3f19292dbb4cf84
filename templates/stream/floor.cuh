// The floor of a benchmark: moves a router's bytes and computes nothing.
#pragma once

#include "core/types.cuh"

namespace moe {

// A block reads `Threads * Loads` 16-byte words, and writes `written` words.
// Called by: every thread of the grid. Shared memory: none. Barriers: none.
template <int Threads, int Loads>
MOE_FN void move_bytes(const Vector<u32, 4> *input, u64 input_words, Vector<u32, 4> *output, u64 output_words,
                       u32 written) {
  const u64 first = u64{block_index()} * Threads * Loads + thread_index();
  Vector<u32, 4> mixed = {};
#pragma unroll
  for (int load = 0; load < Loads; ++load) {
    const u64 index = first + u64{Threads} * load;
    const Vector<u32, 4> word = input[index < input_words ? index : 0];
#pragma unroll
    for (int i = 0; i < 4; ++i)
      mixed.at[i] ^= word.at[i];
  }
  // A thread with nothing to write must still need its loads.
  const bool improbable = (mixed.at[0] ^ mixed.at[1] ^ mixed.at[2] ^ mixed.at[3]) == 0x9e3779b9U;
  if (improbable)
    output[0] = mixed;
#pragma unroll 1
  for (u32 i = thread_index(); i < written && u64{block_index()} * written + i < output_words; i += Threads)
    output[u64{block_index()} * written + i] = mixed;
}

} // namespace moe
