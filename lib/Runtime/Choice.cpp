#include "Runtime/Choice.h"

#include <algorithm>
#include <cmath>

#include "Spec/Heuristic.h"
#include "Spec/Meaning.h"
#include "Spec/Names.h"
#include "Spec/SpecJson.h"
#include "Support/Environment.h"
#include "Support/Errors.h"

namespace moegen {
namespace {

// From this far on, the heuristic is the better guess.
constexpr double kTooFar = 1;

// What shapes the work on every expert, or of a block, must match. Other fields only touch the winners, or a load.
double spec_distance(const RouterSpec &a, const RouterSpec &b) {
  const auto work = [](const RouterSpec &spec) {
    return std::tuple(spec.score, spec.bias, spec.select, drops_groups(spec) ? spec.groups : 1, spec.softcap != 0,
                      spec.score == kSoftmax && spec.renormalize, size_of(spec.logits_dtype), spec.count_load,
                      spec.dense_weights || spec.dense_logits);
  };
  if (a == b)
    return 0;
  if (work(a) != work(b))
    return kTooFar;
  return 0.01 + 8 * doublings(a.experts, b.experts) + 2 * doublings(a.top_k, b.top_k) + (a.pdl == b.pdl ? 0 : 0.1) +
         (a.constant_tables == b.constant_tables ? 0 : 0.02) + (a.logits_dtype == b.logits_dtype ? 0 : 0.02);
}

double gpu_distance(const cuda::GpuModel &recorded, const cuda::GpuModel &gpu) {
  if (recorded == gpu)
    return 0;
  if (recorded.arch.major != gpu.arch.major)
    return kTooFar;
  const bool sized = recorded.multiprocessors > 0 && gpu.multiprocessors > 0;
  return (recorded.arch == gpu.arch ? 0.2 : 0.4) +
         (sized ? doublings(recorded.multiprocessors, gpu.multiprocessors) : 0);
}

} // namespace

std::string_view origin_name(Origin origin) {
  return std::array{"user", "shipped", "nearest", "heuristic"}[static_cast<std::size_t>(origin)];
}

Chooser::Chooser(const RouterSpec &spec) : Chooser(spec, {}, {}) {
  if (!environment_switch("MOEGEN_TUNING", true))
    return;
  consider(RecordStore().with_shape_of(spec), Origin::User);
  consider(shipped_records(), Origin::Shipped);
}

Chooser::Chooser(const RouterSpec &spec, std::span<const Record> users, std::span<const Record> shipped)
    : spec_(kernel_spec(spec)), heuristic_(heuristic_schedules(spec)) {
  consider(users, Origin::User);
  consider(shipped, Origin::Shipped);
}

void Chooser::consider(std::span<const Record> records, Origin source) {
  for (const Record &record : records) {
    const double distance = spec_distance(record.spec, spec_);
    if (distance >= kTooFar)
      continue;
    std::optional<Schedule> schedule = Schedule::parse(record.schedule);
    if (schedule && !spec_.pdl)
      schedule->trigger = Trigger::First;
    if (schedule && !objection(spec_, *schedule))
      options_.push_back({record, *schedule, source, distance});
    else if (distance == 0)
      warn_once("record " + record.schedule,
                cat("a tuning record names the schedule ", quote(record.schedule),
                    ", which is not legal for its spec and is ignored. Run `moe-gen tune` again"));
  }
}

PerBucket<Choice> Chooser::choices(const cuda::GpuModel &gpu) const {
  PerBucket<Choice> chosen;
  PerBucket<double> best;
  best.fill(kTooFar);
  std::ranges::transform(heuristic_, chosen.begin(), [](const Schedule &schedule) { return Choice{schedule}; });
  // The user's options come first, and so win a tie.
  for (const Option &option : options_) {
    const Record &record = option.record;
    const std::size_t bucket = bucket_of(record.rows);
    const double distance = option.spec_distance + gpu_distance(record.gpu, gpu);
    if (distance >= best[bucket])
      continue;
    best[bucket] = distance;
    const char *whose = option.source == Origin::User ? "your" : "shipped";
    if (distance == 0)
      chosen[bucket] = {option.schedule, option.source, cat(whose, " record")};
    else
      chosen[bucket] = {option.schedule, Origin::Nearest,
                        cat("nearest: ", whose, " record of ",
                            option.spec_distance == 0
                                ? "this spec"
                                : cat("a like spec (", record.spec.experts, '/', record.spec.top_k, ')'),
                            " on ", quote(record.gpu.name))};
  }
  return chosen;
}

PerBucket<Schedule> Chooser::schedules(const cuda::GpuModel &gpu) const {
  PerBucket<Schedule> schedules;
  std::ranges::transform(choices(gpu), schedules.begin(), &Choice::schedule);
  return schedules;
}

std::set<Schedule> Chooser::possible(cuda::Arch arch) const {
  std::set<Schedule> all(heuristic_.begin(), heuristic_.end());
  // Whatever the GPU, a record can only win if no other from the same GPU is nearer.
  for (const Option &option : options_) {
    const bool outdone = std::ranges::any_of(options_, [&](const Option &other) {
      return other.record.gpu == option.record.gpu && bucket_of(other.record.rows) == bucket_of(option.record.rows) &&
             other.spec_distance < option.spec_distance;
    });
    if (option.record.gpu.arch.major == arch.major && !outdone)
      all.insert(option.schedule);
  }
  return all;
}

} // namespace moegen
