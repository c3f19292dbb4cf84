// How an activation spreads its work. Blocks take turns at the valid rows' vectors, so skipped rows cost no block.
#pragma once

#include <compare>
#include <vector>

#include "Spec/AnySpec.h"
#include "Spec/ScheduleWords.h"

namespace moegen {

struct ActivationSchedule {
  int threads = 256;
  int vector = 1;    // outputs a thread stores at once
  int unroll = 1;    // vectors a thread has in flight
  int blocks = 4096; // at most

  // Such as "act-threads256-vec8-unroll2-blocks4096".
  [[nodiscard]] std::string name() const;
  static std::optional<ActivationSchedule> parse(std::string_view name);

  auto operator<=>(const ActivationSchedule &) const = default;
};

const char *objection(const ActivationSpec &spec, const ActivationSchedule &schedule);
// The legal ones, from the likeliest to be the fastest for this many rows.
std::vector<ActivationSchedule> activations_by_promise(const ActivationSpec &spec, std::int64_t rows);

} // namespace moegen
