// The gate's projection for a few rows. The hidden size is cut into at most 64 slices, whatever the schedule, and a
// warp takes one slice for a tile of experts and rows.
#pragma once

#include "gate/terms.cuh"

namespace moe {

template <int Experts, int Hidden, bool IsF16, int WeightTerms, int HiddenTerms, int TileExperts, int TileRows,
          int Warps>
struct GateLayout : Operands16<IsF16, WeightTerms, HiddenTerms> {
  static constexpr int kExperts = Experts;
  static constexpr int kHidden = Hidden;
  static constexpr int kTileExperts = TileExperts;
  static constexpr int kTileRows = TileRows;
  static constexpr int kWarps = Warps;
  static constexpr int kStep = 128; // columns that a warp holds at once: four lanes with four chunks of eight each
  static constexpr int kSteps = kCeilDiv<Hidden, 64 * kStep>;
  static constexpr bool kHasWholeSlices = Hidden % (kSteps * kStep) == 0;
  static constexpr int kParts = kCeilDiv<Hidden, Warps * kSteps * kStep>;
  static constexpr int kRowLines = kCeilDiv<TileRows, 8>; // for each lane
  static constexpr int kExpertTiles = kCeilDiv<Experts, TileExperts>;

  static MOE_FN u32 first_expert() { return block_index() % kExpertTiles * TileExperts; }
  static MOE_FN u32 part() { return block_index() / kExpertTiles % kParts; }
  static MOE_FN u32 first_row() { return block_index() / (kExpertTiles * kParts) * TileRows; }
  static MOE_FN u32 own_expert() { return first_expert() + thread_index() % TileExperts; } // whose slices it adds
  static MOE_FN u32 warp() { return thread_index() / 32; }
  // Four neighbouring lanes share a line, which is an expert's weights or a row's hidden state.
  static MOE_FN u32 line() { return thread_index() % 32 / 4; }
  static MOE_FN u32 quarter() { return thread_index() % 4; }
  static MOE_FN u32 first_column() { return (part() * Warps + warp()) * kSteps * kStep + 8 * quarter(); }
};

} // namespace moe
