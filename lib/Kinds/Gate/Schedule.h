// How a gate spreads its work: for a few rows, a warp for each slice of the hidden size; for more, a block for each
// tile.
#pragma once

#include "Kernel/Launch.h"
#include "Kinds/Gate/Spec.h"

namespace moegen {

// A schedule is for slices or for tiles. At the row counts that take the other, the heuristic's is used.
struct GateSchedule {
  int experts = 16;      // a block
  int rows = 8;          // a block
  int warps = 8;         // a block, which adds up their slices into one part; 0 for tiles
  bool late = false;     // the next kernel launches after the PDL wait, so that later gates do not load beside this one
  bool whole = false;    // tiles only: a block sums all of its tile's parts
  bool fused = false;    // the router shares the launch; a tile is then whole too
  bool portable = false; // tiles only: Hopper's own instructions are not used

  [[nodiscard]] bool is_tiled() const { return warps == 0; }
  [[nodiscard]] int threads() const {
    const int of_tile = experts > 64 ? 384 : 256;
    return is_tiled() ? of_tile : warps * kWarpSize;
  }

  // Its names are such as "gate-experts16-rows8-warps8-fused" or "tiles-experts128-rows64-whole".
  static const Space &space();
  auto knobs() { return std::tie(experts, rows, warps, late, whole, fused, portable); }
};

// What follows the gate.
enum class GateUse : std::uint8_t { Alone, Routed, RoutedWithFoldedNorm };

// Its kernels: from hidden states to logits, or to their parts in the workspace; and from those parts to logits.
inline constexpr std::string_view kProjectTask = "gate";
inline constexpr std::string_view kProjectPartsTask = "gate_parts";
inline constexpr std::string_view kAddPartsTask = "add_parts";

const char *gate_objection(const GateSpec &spec, const GateSchedule &schedule, GateUse use, const Target &target);
double gate_penalty(const GateSpec &spec, const GateSchedule &schedule, std::int64_t rows, GateUse use,
                    const Target &target);
// What runs at this row count under a legal schedule, with no knob left on that can have no effect there.
GateSchedule gate_schedule_at(const GateSpec &spec, GateSchedule schedule, std::int64_t rows, GateUse use,
                              const Target &target);

// How many sums the next kernel has to add for each logit. These take what gate_schedule_at() gives.
int stored_parts(const GateSpec &spec, const GateSchedule &schedule, std::int64_t rows);
// A router may keep `reserved_bytes` of the shared memory for itself. Without room for a tile, nothing is given.
std::optional<Launch> product_launch(const GateSpec &spec, const GateSchedule &schedule, std::int64_t rows, GateUse use,
                                     const Target &target, int reserved_bytes = 0);
// What a block of slices declares.
int slices_shared_bytes(const GateSchedule &schedule);
// Of a launch of tiles.
int ring_stages(const GateSpec &spec, const Launch &launch);
// How many rows a block adds the parts of, if no router does.
int added_rows(const GateSpec &spec);

} // namespace moegen
