// Each sequence's sums, from its parts in the workspace.
#pragma once

#include "balance/layout.cuh"

namespace moe {

// Adds two words of a part, which are counts or else floats.
MOE_FN u32 add_words(u32 a, u32 b, bool are_counts) {
  return are_counts ? a + b : bits_of(add(float_of(a), float_of(b)));
}

// A team of threads takes turns at a column's parts, and its first then adds their sums in order.
// Called by: every thread of the block, once. Shared memory: a word for each. Barriers: one of the block.
template <class L, int Columns, int Team, int MostParts>
MOE_FN void sum_parts(i64 rows, const f32 *workspace, f32 *prob_sums, i32 *counts, f32 *z_sums = nullptr) {
  constexpr u32 kBlocks = kCeilDiv<L::kPartWords, Columns>; // of a sequence
  __shared__ u32 sums[Team][Columns];
  const u32 parts = min((L::length(rows) + L::kRowsPerBlock - 1) / L::kRowsPerBlock, u32{MostParts});
  const u32 sequence = block_index() / kBlocks;
  const u32 member = thread_index() / Columns;
  const u32 column = block_index() % kBlocks * Columns + thread_index() % Columns;
  const bool is_count = column >= L::kExperts && column < 2 * L::kExperts;
  u32 sum = 0;
#pragma unroll
  for (u32 turn = 0; turn < kCeilDiv<MostParts, Team>; ++turn) {
    const u32 part = turn * Team + member;
    const bool exists = part < parts && column < L::kPartWords;
    sum = add_words(sum, exists ? bits_of(workspace[u64{sequence * parts + part} * L::kPartWords + column]) : 0,
                    is_count);
  }
  sums[member][thread_index() % Columns] = sum;
  sync_block();
  if (member != 0)
    return;
#pragma unroll
  for (int other = 1; other < Team; ++other)
    sum = add_words(sum, sums[other][thread_index()], is_count);
  f32 *own_sums = prob_sums + sequence * L::kExperts;
  i32 *own_counts = counts + sequence * L::kExperts;
  if (column < L::kExperts)
    own_sums[column] = float_of(sum);
  else if (is_count)
    own_counts[column - L::kExperts] = static_cast<i32>(sum);
  else if (L::kZLoss && column == L::kPartWords - 1)
    z_sums[sequence] = float_of(sum);
}

} // namespace moe
