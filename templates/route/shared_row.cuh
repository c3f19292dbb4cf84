// A row in shared memory, where any of its lanes can read any expert's value.
#pragma once

#include "core/intrinsics/warp.cuh"
#include "route/values.cuh"

namespace moe {

// Lanes write up to four slots at once, side by side. With this order and pitch no two of them meet in a bank.
template <class L> struct SharedRow {
  static constexpr int kPart = kEvenShare<L::kWidth, 4>;
  static constexpr int kTurn = kPart * L::kLanes;
  static constexpr int kPitch = L::kSlots * L::kLanes + (kTurn < 32 && L::kSlots / kPart % 2 == 0 ? kTurn : 0);

  // A warp's short runs lie in the order of their experts. That costs few conflicts, and spares each reader a division.
  static constexpr bool kInOrder = L::kWidth == kPart || (L::kLanes == 32 && L::kChunks == 1 && L::kWidth % 16 != 0);

  const float *values;

  static MOE_FN u32 position(u32 lane, u32 slot) { return slot / kPart * kTurn + lane * kPart + slot % kPart; }
  static MOE_FN u32 position(u32 expert) {
    const u32 chunk = expert / L::kWidth;
    const u32 slot = chunk / L::kLanes * L::kWidth + expert % L::kWidth;
    return kInOrder ? expert : position(chunk % L::kLanes, slot);
  }
  MOE_FN float operator[](u32 expert) const { return values[position(expert)]; }
  MOE_FN SharedRow neighbour(int rows_on) const { return {values + rows_on * kPitch}; }
};

// Each `Id` has storage of its own.
// Called by: all 32 lanes of a warp, once for each Id.
// Shared memory: a row of floats for each row of the block.
// Barriers: one of the warp.
template <int Id, class L> MOE_FN SharedRow<L> share(const PerExpert<L> &x) {
  using Shared = SharedRow<L>;
  using Part = Vector<float, Shared::kPart>;
  __shared__ Part rows[L::kRowsPerBlock][Shared::kPitch / Shared::kPart];
  Part *row = rows[L::row_in_block()];
#pragma unroll
  for (int first = 0; first < L::kSlots; first += Shared::kPart) {
    Part part;
#pragma unroll
    for (int i = 0; i < Shared::kPart; ++i)
      part.at[i] = x.at[first + i];
    constexpr int kParts = Shared::kInOrder ? L::kWidth / Shared::kPart : 1; // of a lane, side by side
    const int index = first / Shared::kPart;
    row[(index / kParts * L::kLanes + L::lane()) * kParts + index % kParts] = part;
  }
  sync_warp();
  return {reinterpret_cast<const float *>(row)};
}

// Every id must be in range.
// Called by: any thread. Shared memory: reads the row. Barriers: none.
template <class L, int Count>
MOE_FN Columns<L, float, Count> gather(SharedRow<L> row, const Columns<L, i32, Count> &ids) {
  Columns<L, float, Count> values;
#pragma unroll
  for (int slot = 0; slot < ids.kSlots; ++slot)
    values.at[slot] = row[ids.at[slot]];
  return values;
}

} // namespace moe
