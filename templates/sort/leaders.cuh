// Among a few slots, those that start a block. Counting a set's leaders counts its blocks.
#pragma once

#include "sort/few.cuh"

namespace moe {

template <int Words> struct Leaders {
  u32 words[Words];

  // Every thread of a block calls it, and a barrier must follow.
  template <class S> MOE_FN void list(const Planes<S, Words> &planes, bool starts_block) {
    if (planes.has_slot()) {
      const u32 word = ballot(planes.expert >= 0 && starts_block);
      if (thread_index() % 32 == 0)
        words[thread_index() / 32] = word;
    }
  }
  MOE_FN u32 blocks() const { return count_slots(words); }
  MOE_FN u32 blocks_of(const u32 (&slots)[Words]) const {
    u32 count = 0;
#pragma unroll
    for (int word = 0; word < Words; ++word)
      count += count_bits(slots[word] & words[word]);
    return count;
  }
};

} // namespace moe
