// A row over the threads of `Parts` blocks, or `Rows` rows over one. Neighbouring threads take neighbouring vectors.
#pragma once

#include "core/intrinsics/ahead.cuh"
#include "core/intrinsics/order.cuh"
#include "core/intrinsics/warp.cuh"
#include "stream/vectors.cuh"

namespace moe {

// A row's `Threads` in a block are any multiple of 32, and the blocks must have room for the row. `Aligned` says that
// every tensor is known to take whole vectors. Otherwise each access finds that out for itself.
template <class T, int Width, int Length, int Unroll, int Threads, int Parts, int Rows, bool Aligned> struct RowLayout {
  using Element = T;
  static constexpr int kWidth = Width;
  static constexpr int kLength = Length; // of a vector
  static constexpr int kUnroll = Unroll;
  static constexpr int kThreads = Threads;
  static constexpr int kParts = Parts;
  static constexpr int kRows = Rows;
  static constexpr bool kAligned = Aligned;
  static constexpr int kVectors = Width / Length;
  static constexpr int kRoom = Parts * Threads * Unroll;
  static_assert(Width % Length == 0 && Threads % 32 == 0 && kRoom >= kVectors && (Parts == 1 || Rows == 1));
};

// A row, and a thread's vectors in it.
template <class R> struct Place {
  u32 row;
  u32 first;

  MOE_FN u32 vector(int i) const { return first + i * R::kThreads; }
  MOE_FN bool has(int i) const { return R::kRoom == R::kVectors || vector(i) < R::kVectors; }
  // Where the first vector starts in a matrix with `Spread` elements for each column.
  template <int Spread = 1> MOE_FN i64 offset(i64 stride) const { return row * stride + first * (R::kLength * Spread); }
  MOE_FN Place in_row(u32 other) const { return {other, first}; }
};

// Called by: any thread. Shared memory: none. Barriers: none.
template <class R> MOE_FN Place<R> place_in_row(u32 row) {
  const u32 thread = R::kRows == 1 ? thread_index() : thread_index() % R::kThreads;
  return {ahead(row), ahead(block_index() % R::kParts * (R::kThreads * R::kUnroll) + thread)};
}

// The threads that share a row are a crew. All lanes of a warp reach this.
template <class R> MOE_FN u32 crew_index() {
  if constexpr (R::kRows > 1) // the shuffle tells the assembler that a warp's lanes branch alike
    return block_index() * R::kRows + shuffle(thread_index() / R::kThreads, 0, 32);
  return block_index() / R::kParts;
}

} // namespace moe
