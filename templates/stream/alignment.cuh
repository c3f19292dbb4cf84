// A kernel has its steps twice. Where all tensors are aligned, as they nearly always are, it takes the copy that has no
// tests of addresses, and so no branches between its loads.
#pragma once

#include "stream/at_most_one.cuh"
#include "stream/row_layout.cuh"

namespace moe {

// Takes tensors, each with any stride after it, and gives the bits of their addresses that whole vectors cannot have.
template <class R> struct Misalignment {
  static MOE_FN u32 of() { return 0; }
  template <class T, class... Rest> static MOE_FN u32 of(const T *tensor, Rest... rest) {
    return static_cast<u32>(reinterpret_cast<u64>(tensor)) % 16 | of(rest...);
  }
  template <class T, class... Rest> static MOE_FN u32 of(const T *matrix, i64 stride, Rest... rest) {
    return static_cast<u32>(stride * sizeof(T)) % kMin<R::kLength * sizeof(T), 16> | of(matrix, rest...);
  }
};

// Called by: any thread. Shared memory: none. Barriers: none.
template <class R, class... Arguments> MOE_FN bool are_aligned(Arguments... arguments) {
  return Misalignment<R>::of(arguments...) == 0;
}

// The thread's place in the row that has its crew's number, if this layout is the one to use.
// Called by: all lanes of a warp. Shared memory: none. Barriers: none.
template <class R> MOE_FN AtMostOne<Place<R>> place_if_suited(bool is_aligned) {
  return {place_in_row<R>(crew_index<R>()), is_aligned == R::kAligned};
}

// For a kernel whose blocks take only their own row. A grid that spreads has more, which are then idle.
// Called by: all lanes of a warp. Shared memory: none. Barriers: none.
template <class R> MOE_FN AtMostOne<Place<R>> place_if_suited(bool is_aligned, i64 rows) {
  const auto [place, is_suited] = place_if_suited<R>(is_aligned);
  return {place, is_suited && place.row < static_cast<u32>(rows)};
}

} // namespace moe
