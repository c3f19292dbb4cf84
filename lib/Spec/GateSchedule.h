// How a gate spreads its work. A warp takes one slice of the hidden size, for a tile of experts and rows.
#pragma once

#include <compare>
#include <vector>

#include "Spec/AnySpec.h"
#include "Spec/ScheduleWords.h"

namespace moegen {

inline constexpr int kMostGateParts = 16;

// As in templates/gate.cuh.
int gate_slices(const GateSpec &spec);

struct GateSchedule {
  int experts = 16;  // a block
  int rows = 8;      // a block
  int warps = 8;     // a block, which adds up their slices into one part
  bool late = false; // the next kernel launches after the PDL wait, so that later gates do not load beside this one

  // How many sums the next kernel has to add for each logit.
  [[nodiscard]] int parts(const GateSpec &spec) const { return ceil_div(gate_slices(spec), warps); }

  // Such as "gate-experts16-rows8-warps8".
  [[nodiscard]] std::string name() const;
  static std::optional<GateSchedule> parse(std::string_view name);

  auto operator<=>(const GateSchedule &) const = default;
};

const char *objection(const GateSpec &spec, const GateSchedule &schedule);
// The legal ones, from the likeliest to be the fastest for this many rows. `alone` if no router follows.
std::vector<GateSchedule> gates_by_promise(const GateSpec &spec, std::int64_t rows, bool alone);

} // namespace moegen
