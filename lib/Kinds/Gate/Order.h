// The order in which a logit's products are summed. It follows from the spec and the row count, and never from a
// schedule.
#pragma once

#include "Kinds/Gate/Spec.h"

namespace moegen {

inline constexpr int kMostGateParts = 16;
// Columns, as in templates/gate/tile_layout.cuh.
inline constexpr int kTileSlice = 64;

// How many 16-bit terms an element is multiplied as. See templates/gate/terms.cuh.
int weight_terms(const GateSpec &spec);
int hidden_terms(const GateSpec &spec);
inline bool splits_operands(const GateSpec &spec) { return weight_terms(spec) * hidden_terms(spec) > 1; }

inline bool takes_tiles(const GateSpec &spec, std::int64_t rows) { return spec.batch_invariant || rows > kFewGateRows; }

// Of a few rows, as in templates/gate/layout.cuh.
int warp_slices(const GateSpec &spec);

// Of tiles: all the slices, those of one part, and the parts.
inline int tile_slices(const GateSpec &spec) { return ceil_div(spec.hidden_size, kTileSlice); }
int part_slices(const GateSpec &spec, std::int64_t rows);
inline int tile_parts(const GateSpec &spec, std::int64_t rows) {
  return ceil_div(tile_slices(spec), part_slices(spec, rows));
}
// Whether there are several parts, and the workspace has room for them.
bool may_split(const GateSpec &spec, std::int64_t rows);
// The most rows that are summed as these are, by blocks that split the parts among them or not.
std::int64_t most_rows_alike(const GateSpec &spec, std::int64_t rows, bool splits);

// Of one part of one row, in the workspace.
inline int parts_pitch(const GateSpec &spec) { return 4 * ceil_div(spec.experts, 4); }
Extent gate_workspace_bytes(const GateSpec &spec);

} // namespace moegen
