// How a spec's kernels spread their work. Every legal schedule gives the same bits.
#pragma once

#include "Spec/ActivationSchedule.h"
#include "Spec/Buckets.h"
#include "Spec/GateSchedule.h"
#include "Spec/RouteSchedule.h"
#include "Spec/SortSchedule.h"

namespace moegen {

// A part for each of the spec's own.
struct Schedule {
  std::optional<GateSchedule> gate = std::nullopt;
  std::optional<RouteSchedule> route = std::nullopt;
  std::optional<SortSchedule> sort = std::nullopt;
  std::optional<ActivationSchedule> activation = std::nullopt;

  // The parts' names, with + between them.
  [[nodiscard]] std::string name() const;
  static std::optional<Schedule> parse(std::string_view name);

  auto operator<=>(const Schedule &) const = default;
};

enum class Part : std::uint8_t { Gate, Route, Sort, Activation };

std::vector<Part> parts_of(const AnySpec &spec);

// The same work for a spec with no PDL.
Schedule with_no_trigger(Schedule schedule);

// Why this spec cannot run under this schedule, if it cannot.
std::optional<std::string> objection(const AnySpec &spec, const Schedule &schedule);
Schedule parse_legal_schedule(const AnySpec &spec, std::string_view name);

// A good legal schedule for each bucket, with no measurement. The legal parts that `given` has are kept.
PerBucket<Schedule> heuristic_schedules(const AnySpec &spec, const PerBucket<Schedule> &given = {});
// `schedule` with each legal choice for one of its parts, from the likeliest for this many rows.
std::vector<Schedule> variations(const AnySpec &spec, const Schedule &schedule, Part part, std::int64_t rows);
// Every legal schedule. Of a spec with several parts, those that vary one part of the heuristic's.
std::vector<Schedule> legal_schedules(const AnySpec &spec);

} // namespace moegen
