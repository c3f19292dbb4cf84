// A few slots, in the layout in which each expert has whole blocks.
#pragma once

#include "sort/blocking.cuh"
#include "sort/few.cuh"

namespace moe {

// A lone block fills everything while it waits for its loads, and then writes over it.
// Called by: every thread of a block.
// Shared memory: none.
// Barriers: none; the caller adds one of the block before it places slots.
template <class S> MOE_FN void fill_blocks(Tile tile, Blocking blocks, i64 length, i32 *sorted_ids, i32 *expert_ids) {
  fill_from<S>(0, tile, blocks, length, sorted_ids, expert_ids);
}

// The slots that start a block are its leaders. A slot's block follows those of lesser experts' leaders.
// Gives the position of this thread's slot, or -1.
// Called by: every thread of a block.
// Shared memory: a word of leaders for every 32 slots; it reads the planes.
// Barriers: one of the block, if there are several words.
template <class S, int Words, class... Map>
MOE_FN i32 place_few_in_blocks(const Planes<S, Words> &planes, Blocking blocks, i32 *sorted_ids, i32 *expert_ids,
                               i32 *total, Map... map) {
  alignas(16) __shared__ u32 shared_leaders[Words];
  Comparison<Words> others = {};
  u32 block = 0;
  u32 place = 0;
  u32 leaders[Words] = {};
  if (planes.has_slot()) {
    others = planes.compare(planes.expert);
    const u32 rank = count_earlier(others.equal);
    block = blocks.block_of(rank);
    place = rank - block * blocks.size;
    leaders[0] = ballot(planes.expert >= 0 && place == 0);
    if (Words > 1 && thread_index() % 32 == 0)
      shared_leaders[thread_index() / 32] = leaders[0];
  }
  if constexpr (Words > 1)
    sync_block();
  if (!planes.has_slot())
    return -1;
#pragma unroll
  for (int word = 0; word < Words; ++word) {
    if constexpr (Words > 1)
      leaders[word] = shared_leaders[word];
    block += count_bits(others.less[word] & leaders[word]);
  }
  if (i32 expert = planes.expert; expert >= 0) {
    sorted_ids[block * blocks.size + place] = static_cast<i32>(thread_index());
    ((expert = S::checked(map[expert])), ...);
    if (place == 0)
      expert_ids[block] = expert;
  }
  if (thread_index() == 0)
    *total = static_cast<i32>(count_slots(leaders) * blocks.size);
  return planes.expert >= 0 ? static_cast<i32>(block * blocks.size + place) : -1;
}

} // namespace moe
