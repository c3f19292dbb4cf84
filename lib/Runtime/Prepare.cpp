#include "Runtime/Prepare.h"

#include <algorithm>

#include "Cache/Manifest.h"
#include "Kernel/Scheduling.h"
#include "Kernel/SpecJson.h"
#include "Runtime/Choice.h"
#include "Runtime/Gpu.h"
#include "Support/Log.h"

namespace moegen {

std::shared_ptr<const Plan> prepare(const Spec &spec, int device, const PrepareOptions &options) {
  spec->validate();
  const auto legal_on = [&](const Target &target) {
    return options.schedule ? std::optional(parse_legal_schedule(spec, *options.schedule, target)) : std::nullopt;
  };
  note_in_manifest({spec, legal_on({})});
  const Gpu gpu(device);
  const std::optional<Schedule> named = legal_on(gpu.target());
  const std::int64_t most_rows = spec->signature().most_rows();
  log_line("preparing ", changed_fields(spec).dump(), " on device ", device, ", ", quote(gpu.model().name));
  const PerBucket<Choice> choices = named ? in_every_bucket(Choice{.schedule = *named, .reason = "named by the caller"})
                                          : Chooser(spec).choices(gpu.model());
  PerBucket<Schedule> schedules;
  std::ranges::transform(choices, schedules.begin(), &Choice::schedule);
  for (std::size_t bucket = 0; bucket <= bucket_of(most_rows); ++bucket)
    log_line("rows ", fewest_rows(bucket), " to ", std::min(kBuckets[bucket].most_rows, most_rows), ": ",
             schedules[bucket].name(), " (", choices[bucket].reason, ')');
  return std::make_shared<Plan>(spec, gpu, schedules);
}

PrepareOptions shortcut_options(const Spec &spec, const PrepareOptions &options) {
  PrepareOptions own = options;
  if (options.schedule)
    own.schedule = parts_for(spec->shortcut().value().spec, parse_legal_schedule(spec, *options.schedule)).name();
  return own;
}

} // namespace moegen
