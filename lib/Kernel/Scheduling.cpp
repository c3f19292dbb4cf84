#include "Kernel/Scheduling.h"

#include <algorithm>

#include "Support/Errors.h"
#include "Support/Interface.h"

namespace moegen {
namespace {

bool needs_pdl(const Part &part) {
  for (std::size_t i = 0; i < part.space->knobs.size(); ++i)
    if (part.space->knobs[i].needs_pdl && part.values[i] != 0)
      return true;
  return false;
}

std::optional<std::string> objection_to_knobs(const Part &part) {
  for (std::size_t i = 0; const Knob &knob : part.space->knobs)
    if (std::ranges::count(knob.values, part.values[i++]) == 0)
      return cat(knob.word, " must be one of ", join(knob.values, ", "));
  return std::nullopt;
}

using Ranked = std::vector<std::pair<double, Part>>;

// The legal choices for one part beside the others of `schedule`, each with its penalty.
Ranked ranked_parts(const Spec &spec, Schedule schedule, std::span<const Part> choices, std::int64_t rows,
                    const Target &target) {
  Ranked ranked;
  for (const Part &part : choices)
    if (schedule.set(part); (spec->uses_pdl() || !needs_pdl(part)) && spec->objection(schedule, target) == nullptr)
      ranked.emplace_back(spec->penalty(part, rows, target), part);
  return ranked;
}

} // namespace

std::optional<Schedule> parse_schedule(const Spec &spec, std::string_view name) {
  const std::vector<const Space *> spaces = spec->spaces();
  const std::vector<std::string> names = split(name, '+');
  Schedule schedule;
  for (std::size_t i = 0; i < std::min(spaces.size(), names.size()); ++i)
    if (const std::optional<Part> part = spaces[i]->parse(names[i]))
      schedule.parts.push_back(*part);
  return schedule.parts.size() == spaces.size() && schedule.name() == name ? std::optional(schedule) : std::nullopt;
}

Schedule parse_legal_schedule(const Spec &spec, std::string_view name, const Target &target) {
  const auto remedy = [&] {
    return interface_in_use() == Interface::Tool
               ? "`moe-gen schedules` lists those that are legal"
               : cat("name a legal one, such as ", heuristic_schedules(spec, target).front().name(),
                     ", or none for the usual choice");
  };
  const std::optional<Schedule> schedule = parse_schedule(spec, name);
  if (!schedule)
    refuse("schedule ", quote(name), " is not of the form ", heuristic_schedules(spec, target).back().name(), "; ",
           remedy());
  if (const auto reason = objection(spec, *schedule, target))
    refuse("schedule ", name, " is not legal for this spec: ", *reason, "; ", remedy());
  return *schedule;
}

std::optional<std::string> objection(const Spec &spec, const Schedule &schedule, const Target &target) {
  for (const Part &part : schedule.parts) {
    if (auto reason = objection_to_knobs(part))
      return reason;
    if (!spec->uses_pdl() && needs_pdl(part))
      return "there is no trigger without pdl";
  }
  const char *reason = spec->objection(schedule, target);
  return reason == nullptr ? std::nullopt : std::optional<std::string>(reason);
}

Schedule parts_for(const Spec &spec, Schedule schedule) {
  std::erase_if(schedule.parts,
                [spaces = spec->spaces()](const Part &part) { return std::ranges::count(spaces, part.space) == 0; });
  return schedule;
}

Schedule with_no_trigger(Schedule schedule) {
  for (Part &part : schedule.parts)
    for (std::size_t i = 0; i < part.space->knobs.size(); ++i)
      if (part.space->knobs[i].needs_pdl)
        part.values[i] = 0;
  return schedule;
}

PerBucket<Schedule> heuristic_schedules(const Spec &spec, const Target &target, const PerBucket<Schedule> &given) {
  PerBucket<Schedule> chosen;
  std::ranges::transform(given, chosen.begin(),
                         [&](const Schedule &parts) { return objection(spec, parts, target) ? Schedule() : parts; });
  const std::vector<const Space *> spaces = spec->spaces();
  for (const Space *space : spaces) {
    const std::vector<Part> choices = space->parts();
    for (std::size_t bucket = 0; bucket < chosen.size(); ++bucket) {
      const std::int64_t typical = kBuckets[bucket].typical_rows;
      const std::int64_t rows = spec->rows_in_effect(*space, chosen[bucket], typical);
      if (chosen[bucket].find(*space) != nullptr && rows == spec->rows_in_effect(*space, given[bucket], typical))
        continue;
      const Ranked ranked = ranked_parts(spec, chosen[bucket], choices, rows, target);
      if (ranked.empty())
        fail(ErrorKind::Internal, "no schedule is legal for this spec");
      chosen[bucket].set(std::ranges::min(ranked).second);
    }
  }
  for (Schedule &schedule : chosen)
    std::ranges::sort(schedule.parts, {}, [&](const Part &part) { return std::ranges::find(spaces, part.space); });
  return chosen;
}

std::vector<Schedule> variations(const Spec &spec, const Schedule &schedule, const Space &space, std::int64_t rows,
                                 const Target &target) {
  Ranked ranked = ranked_parts(spec, schedule, space.parts(), spec->rows_in_effect(space, schedule, rows), target);
  std::ranges::sort(ranked);
  std::vector<Schedule> varied(ranked.size(), schedule);
  for (std::size_t i = 0; i < ranked.size(); ++i)
    varied[i].set(ranked[i].second);
  return varied;
}

std::vector<Schedule> legal_schedules(const Spec &spec, const Target &target) {
  const Schedule usual = spec->loosened(heuristic_schedules(spec, target).front());
  std::set<Schedule> legal;
  for (const Space *space : spec->spaces())
    for (const Schedule &schedule : variations(spec, usual, *space, 1, target))
      legal.insert(schedule);
  return {legal.begin(), legal.end()};
}

} // namespace moegen
