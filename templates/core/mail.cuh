// Values that pass from one block of a launch to a later one, with no fence and no atomic.
//
// A letter is two words, each with a value in its low half and half of the launch's stamp in its high half. Its one
// reader waits for the stamp and then erases it. So the memory needs no setting up: whatever it held before bears the
// stamp by one chance in 2^62. Blocks start in the order of their index, and a block waits only for earlier ones, which
// are therefore running or done.
#pragma once

#include "core/intrinsics/relaxed.cuh"
#include "core/types.cuh"

namespace moe {

struct Mailbox {
  u64 *words;
  u64 stamp;

  // Word `index` is the first or the second of its letter.
  MOE_FN u64 stamped(u32 index, u32 value) const { return (index % 2 == 0 ? stamp << 32 : stamp >> 32 << 32) | value; }
  MOE_FN void post_word(u32 index, u32 value) const { store_relaxed(words + index, stamped(index, value)); }
  MOE_FN void post(u32 letter, u32 first, u32 second) const {
    store_relaxed(words + 2 * letter, stamped(0, first), stamped(1, second));
  }

  // `Count` letters, `Apart` from one to the next.
  template <int Count, int Apart> MOE_FN void collect(u32 letter, u32 (&firsts)[Count], u32 (&seconds)[Count]) const {
    u64 *place = words + 2 * letter;
    for (u32 tries = 0, wrong = 1; wrong != 0; ++tries) {
      u64 letters[Count][2];
#pragma unroll
      for (int i = 0; i < Count; ++i)
        load_relaxed(place + 2 * i * Apart, letters[i]);
      keep_waiting(tries);
      wrong = 0;
#pragma unroll
      for (int i = 0; i < Count; ++i) {
        firsts[i] = static_cast<u32>(letters[i][0]);
        seconds[i] = static_cast<u32>(letters[i][1]);
        wrong |= static_cast<u32>(((letters[i][0] ^ stamped(0, 0)) | (letters[i][1] ^ stamped(1, 0))) >> 32);
      }
    }
#pragma unroll
    for (int i = 0; i < Count; ++i)
      store_relaxed(place + 2 * i * Apart, 0, 0);
  }
};

// The launch's id keeps the letters of one that was cut short from passing for another's. Neither half can be 0.
MOE_FN Mailbox mailbox_at(void *memory) {
  return {static_cast<u64 *>(memory), ((launch_id() + 1) * 0x9e3779b97f4a7c15ULL) | 0x4000000040000000ULL};
}

} // namespace moe
