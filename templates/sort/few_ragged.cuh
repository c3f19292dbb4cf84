// A few slots, in the layout with no gaps.
#pragma once

#include "sort/few.cuh"

namespace moe {

// Gives the position of this thread's slot, or -1.
// Called by: every thread of a block. Shared memory: reads the planes. Barriers: none.
template <class S, int Words, class T>
MOE_FN i32 place_few_ragged(const Planes<S, Words> &planes, Tile tile, const T *weights, i32 *gather, i32 *scatter,
                            T *sorted_weights, i32 *total) {
  const u32 slot = thread_index();
  if (!planes.has_slot())
    return -1;
  const bool kept = planes.expert >= 0;
  const T weight = kept ? weights[slot] : T{};
  u32 present[Words];
#pragma unroll
  for (int word = 0; word < Words; ++word)
    present[word] = (Words == 1 ? planes.own : planes.shared[word]).at[planes.kBits];
  if (slot == 0)
    *total = static_cast<i32>(count_slots(present));
  const Comparison<Words> others = planes.compare(planes.expert);
  // The dropped slots go last, and become the padding.
  const u32 position = kept ? count_slots(others.less) + count_earlier(others.equal)
                            : count_slots(present) + slot - count_earlier(present);
  if (slot < tile.slots) {
    gather[position] = kept ? static_cast<i32>(slot / S::kColumns) : -1;
    scatter[position] = kept ? static_cast<i32>(slot) : -1;
    sorted_weights[position] = weight;
  }
  return kept ? static_cast<i32>(position) : -1;
}

// The last threads start, since the first have slots to place.
// Called by: every thread of a block. Shared memory: reads the planes. Barriers: none.
template <class S, int Words> MOE_FN void store_few_offsets(const Planes<S, Words> &planes, i32 *counts, i32 *offsets) {
#pragma unroll 2
  for (u32 expert = S::kThreads - 1 - thread_index(); expert < S::kExperts; expert += S::kThreads) {
    const Comparison<Words> slots = planes.compare(expert);
    counts[expert] = static_cast<i32>(count_slots(slots.equal));
    offsets[expert + 1] = static_cast<i32>(count_slots(slots.less) + count_slots(slots.equal));
  }
  if (thread_index() == 0)
    offsets[0] = 0;
}

} // namespace moe
