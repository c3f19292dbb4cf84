// Sorting a few slots, with a thread for each. A slot is compared with all the others at once, bit by bit, so nothing
// is counted or scanned and the number of experts hardly matters.
#pragma once

#include "sort/ballot_bit.cuh"
#include "sort/slots.cuh"

namespace moe {

// Of a grid with one block.
// Called by: any thread. Shared memory: none. Barriers: none.
template <class S> MOE_FN Tile only_tile(i64 rows) {
  const u32 slots = static_cast<u32>(rows) * S::kColumns;
  return {0, slots, slots};
}

// Called by: every thread of a block.
// Shared memory: none.
// Barriers: one of the block.
template <class S> MOE_FN void wait_for_block() { sync_block(); }

template <int N> constexpr int kBitsFor = 1 + kBitsFor<(N + 1) / 2>;
template <> inline constexpr int kBitsFor<1> = 0;

// Sets of slots, 32 to a word.
template <int Words> struct Comparison {
  u32 equal[Words];
  u32 less[Words];
};

template <int Words> MOE_FN u32 count_slots(const u32 (&slots)[Words]) {
  u32 count = 0;
#pragma unroll
  for (int word = 0; word < Words; ++word)
    count += count_bits(slots[word]);
  return count;
}

// Where slots 0 to 3 have the experts 2, 0, 3 and 2, with slot 0 on the left:
//   bit   plane   compare(2): equal   less
//   0     0010                1101    0000
//   1     1011                1001    0100
// So slot 3 follows one lesser slot and one earlier equal one, and goes to position 2.
template <class S, int Words> struct Planes {
  static constexpr int kBits = kBitsFor<S::kExperts>;
  // For each bit of an id, the slots that have it; and last, those that have an expert at all.
  struct alignas(16) Word {
    u32 at[kBits + 1];
  };

  const Word *shared;
  Word own;   // enough, if there is one word
  i32 expert; // of this thread's slot

  static MOE_FN bool has_slot() { return thread_index() < 32 * Words; }

  MOE_FN Comparison<Words> compare(u32 id) const {
    Comparison<Words> result;
#pragma unroll
    for (int word = 0; word < Words; ++word) {
      const Word planes = Words == 1 ? own : shared[word];
      u32 equal = planes.at[kBits];
      u32 less = 0;
#pragma unroll
      for (int bit = 0; bit < kBits; ++bit) {
        const u32 mine = keep_apart(static_cast<i32>(id << (31 - bit)) >> 31);
        equal &= ~(planes.at[bit] ^ mine);
        less = (~planes.at[bit] & mine) | (~(planes.at[bit] ^ mine) & less); // a higher bit overrules
      }
      result.equal[word] = equal;
      result.less[word] = less & planes.at[kBits];
    }
    return result;
  }
};

// With one word, every warp takes the same slots, and none has to hear from another.
// Called by: any thread. Shared memory: none. Barriers: none.
template <class S, int Words, class Ids> MOE_FN typename Ids::Id fetch_few(Tile tile, Ids ids) {
  return ids.fetch(Words == 1 ? thread_index() % 32 : thread_index(), tile.end);
}

// Called by: every thread of a block, once.
// Shared memory: the planes, if there are several words.
// Barriers: one of the block, if there are several words.
template <class S, int Words, class Ids> MOE_FN Planes<S, Words> list_bits(Ids ids, typename Ids::Id id) {
  using All = Planes<S, Words>;
  __shared__ typename All::Word shared[Words];
  All planes = {shared, {}, ids.expert(id)};
  if (Words == 1 || All::has_slot()) {
#pragma unroll
    for (int bit = 0; bit < All::kBits; ++bit)
      planes.own.at[bit] = ballot_bit(planes.expert, bit);
    planes.own.at[All::kBits] = ballot(planes.expert >= 0);
    if (Words > 1 && thread_index() % 32 == 0)
      shared[thread_index() / 32] = planes.own;
  }
  if constexpr (Words > 1)
    sync_block();
  return planes;
}

// How many of these slots come before this thread's.
template <int Words> MOE_FN u32 count_earlier(const u32 (&slots)[Words]) {
  u32 count = 0;
#pragma unroll
  for (u32 word = 0; word < Words; ++word) {
    const u32 own = word == thread_index() / 32 ? (1U << thread_index() % 32) - 1 : 0;
    count += count_bits(slots[word] & (word < thread_index() / 32 ? ~0U : own));
  }
  return count;
}

} // namespace moe
