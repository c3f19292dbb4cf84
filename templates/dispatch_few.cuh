// Sorting a few slots, with a thread for each. A slot is compared with all the others at once, bit by bit, so nothing
// is counted or scanned and the number of experts hardly matters.
#pragma once

#include "dispatch_blocking.cuh"

namespace moe {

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
template <class S, int Words, class Ids> MOE_FN typename Ids::Id fetch_few(Tile tile, Ids ids) {
  return ids.fetch(Words == 1 ? thread_index() % 32 : thread_index(), tile.end);
}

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

// The slots that start a block are its leaders. A slot's block follows those of lesser experts' leaders.
template <class S, int Words, class... Map>
MOE_FN void place_few_in_blocks(const Planes<S, Words> &planes, Blocking blocks, i32 *sorted_ids, i32 *expert_ids,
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
    return;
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
}

template <class S, int Words, class T>
MOE_FN void place_few_ragged(const Planes<S, Words> &planes, Tile tile, const T *weights, i32 *gather, i32 *scatter,
                             T *sorted_weights, i32 *total) {
  const u32 slot = thread_index();
  if (!planes.has_slot())
    return;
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
}

// The last threads start, since the first have slots to place.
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
