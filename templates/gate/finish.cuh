// The logits of a gate that no router follows.
#pragma once

#include "core/rounding.cuh"
#include "gate/pairwise.cuh"

namespace moe {

// Adds each logit's parts.
// Called by: a thread for each logit. Shared memory: none. Barriers: none.
template <class G, int Threads, class T> MOE_FN void finish_logits(i64 rows, const f32 *parts, T *output) {
  const u32 index = block_index() * Threads + thread_index();
  if (index >= static_cast<u32>(rows) * G::kExperts)
    return;
  float terms[G::kParts];
#pragma unroll
  for (int part = 0; part < G::kParts; ++part)
    terms[part] = parts[(index / G::kExperts * G::kParts + part) * G::kExperts + index % G::kExperts];
  narrow(output[index], add_pairwise(terms));
}

} // namespace moe
