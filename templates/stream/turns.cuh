// The valid rows of a matrix. Their outputs are taken as one run of vectors, at which blocks take turns.
#pragma once

#include "stream/vectors.cuh"

namespace moe {

template <int Width, int Length, int Unroll, int Threads> struct ActivationLayout {
  static constexpr int kWidth = Width;
  static constexpr int kLength = Length; // of a vector
  static constexpr int kUnroll = Unroll;
  static constexpr int kThreads = Threads;
  static constexpr int kVectors = Width / Length; // a row
  static constexpr bool kAligned = false;
};

// The vectors that a thread takes in one turn. It is also the iterator over its turns.
template <class A> struct Turn {
  u64 first;
  u64 count; // of all the valid rows

  MOE_FN u64 index(int i) const { return first + static_cast<u64>(i * A::kThreads); }
  MOE_FN bool has(int i) const { return i == 0 || index(i) < count; }
  // Where vector `i` starts in a matrix with `Spread` elements for each output.
  template <int Spread> MOE_FN i64 offset(int i, i64 stride) const {
    return static_cast<i64>(index(i) / A::kVectors) * stride +
           static_cast<i64>(index(i) % A::kVectors * A::kLength * Spread);
  }

  MOE_FN Turn begin() const { return *this; }
  MOE_FN u64 end() const { return count; }
  MOE_FN Turn operator*() const { return *this; }
  MOE_FN bool operator!=(u64 last) const { return first < last; }
  MOE_FN void operator++() { first += u64{block_count()} * A::kThreads * A::kUnroll; }
};

// `valid_rows` may be null.
// Called by: every thread of the grid. Shared memory: none. Barriers: none.
template <class A> MOE_FN Turn<A> valid_turns(i64 rows, const i32 *valid_rows) {
  return {block_index() * A::kThreads * A::kUnroll + thread_index(), u64{clamp_rows(rows, valid_rows)} * A::kVectors};
}

} // namespace moe
