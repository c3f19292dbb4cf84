// Values that pass from one block of a launch to a later one, with no fence and no atomic.
//
// A letter is two words, each with a value in its low half and half of the launch's stamp in its high half. Its one
// reader waits for the stamp and then erases it. So the memory needs no setting up: whatever it held before bears the
// stamp by one chance in 2^62. Blocks start in the order of their index, and a block waits only for earlier ones, which
// are therefore running or done.
#pragma once

#include "core/intrinsics/ahead.cuh"
#include "core/intrinsics/order.cuh"
#include "core/intrinsics/relaxed.cuh"
#include "core/types.cuh"

namespace moe {

struct Mailbox {
  u64 *words;
  u32 stamp[2];

  MOE_FN void post(u32 letter, u32 first, u32 second) const {
    store_relaxed(words + 2 * letter, u64{stamp[0]} << 32 | first, u64{stamp[1]} << 32 | second);
  }

  // `Count` letters, `Apart` from one to the next. The caller erases them.
  template <int Count, int Apart> MOE_FN void collect(u32 letter, u32 (&firsts)[Count], u32 (&seconds)[Count]) const {
    for (u32 tries = 0;; keep_waiting(++tries)) {
      u64 letters[Count][2];
#pragma unroll
      for (int i = 0; i < Count; ++i)
        load_relaxed(words + 2 * letter + 2 * i * Apart, letters[i]);
      u32 wrong = 0;
#pragma unroll
      for (int i = 0; i < Count; ++i) {
        firsts[i] = static_cast<u32>(letters[i][0]);
        seconds[i] = static_cast<u32>(letters[i][1]);
        wrong |=
            (static_cast<u32>(letters[i][0] >> 32) ^ stamp[0]) | (static_cast<u32>(letters[i][1] >> 32) ^ stamp[1]);
      }
      if (wrong == 0)
        return;
    }
  }

  template <int Count, int Apart> MOE_FN void erase(u32 letter) const {
#pragma unroll
    for (int i = 0; i < Count; ++i)
      store_relaxed(words + 2 * letter + 2 * i * Apart, 0, 0);
  }
};

// The launch's id keeps the letters of one that was cut short from passing for another's. Neither half can be 0.
MOE_FN Mailbox mailbox_at(void *memory) {
  const u64 stamp = ahead(((launch_id() + 1) * 0x9e3779b97f4a7c15ULL) | 0x4000000040000000ULL);
  return {address_ahead(static_cast<u64 *>(memory)), {static_cast<u32>(stamp), static_cast<u32>(stamp >> 32)}};
}

} // namespace moe
