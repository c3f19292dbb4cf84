// How a gate spreads its work. A warp takes one slice of the hidden size, for a tile of experts and rows.
#pragma once

#include "Kernel/Launch.h"
#include "Kinds/Gate/Spec.h"

namespace moegen {

inline constexpr int kMostGateParts = 16;

// As in templates/gate/layout.cuh.
int gate_slices(const GateSpec &spec);

struct GateSchedule {
  int experts = 16;  // a block
  int rows = 8;      // a block
  int warps = 8;     // a block, which adds up their slices into one part
  bool late = false; // the next kernel launches after the PDL wait, so that later gates do not load beside this one

  // How many sums the next kernel has to add for each logit.
  [[nodiscard]] int parts(const GateSpec &spec) const { return ceil_div(gate_slices(spec), warps); }

  // Its names are such as "gate-experts16-rows8-warps8".
  static const Space &space();
  auto knobs() { return std::tie(experts, rows, warps, late); }
};

// Its kernels: from hidden states to logits, or to their parts in the workspace; and from those parts to logits.
inline constexpr std::string_view kProjectTask = "gate";
inline constexpr std::string_view kProjectPartsTask = "gate_parts";
inline constexpr std::string_view kAddPartsTask = "add_parts";

// Unless the gate is `alone`, a router follows, and adds the parts for itself.
const char *gate_objection(const GateSpec &spec, const GateSchedule &schedule);
double gate_penalty(const GateSpec &spec, const GateSchedule &schedule, std::int64_t rows, bool alone);
std::vector<Launch> gate_launches(const GateSpec &spec, const GateSchedule &schedule, bool alone);

} // namespace moegen
