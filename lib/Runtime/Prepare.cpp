#include "Runtime/Prepare.h"

#include <algorithm>

#include "Runtime/Choice.h"
#include "Runtime/Gpu.h"
#include "Runtime/Manifest.h"
#include "Spec/SpecJson.h"
#include "Support/Log.h"

namespace moegen {

std::shared_ptr<const Plan> prepare(const AnySpec &spec, int device, const PrepareOptions &options) {
  validate(spec);
  const auto named = options.schedule ? std::optional(parse_legal_schedule(spec, *options.schedule)) : std::nullopt;
  note_in_manifest({spec, named});
  const Gpu gpu(device);
  log_line("preparing ", changed_fields(spec).dump(), " on device ", device, ", ", quote(gpu.model().name));
  const PerBucket<Choice> choices = named ? in_every_bucket(Choice{.schedule = *named, .reason = "named by the caller"})
                                          : Chooser(spec).choices(gpu.model());
  PerBucket<Schedule> schedules;
  std::ranges::transform(choices, schedules.begin(), &Choice::schedule);
  for (std::size_t bucket = 0; bucket <= bucket_of(most_rows(spec)); ++bucket)
    log_line("rows ", fewest_rows(bucket), " to ", std::min(kBuckets[bucket].most_rows, most_rows(spec)), ": ",
             schedules[bucket].name(), " (", choices[bucket].reason, ')');
  return std::make_shared<Plan>(spec, gpu, schedules);
}

} // namespace moegen
