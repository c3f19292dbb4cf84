#include "Runtime/Choice.h"

#include <algorithm>
#include <cmath>

#include "Kernel/Scheduling.h"
#include "Support/Environment.h"
#include "Support/Errors.h"
#include "Support/Figures.h"

namespace moegen {
namespace {

std::vector<Record> users_records(const Spec &spec) {
  return environment_switch("MOEGEN_TUNING", true) ? RecordStore().with_shape_of(spec) : std::vector<Record>();
}

std::span<const Record> shipped_in_use() {
  return environment_switch("MOEGEN_TUNING", true) ? shipped_records() : std::span<const Record>();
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

// A record also serves the buckets within a doubling of its rows, if they have none of their own. The lower record
// wins.
double rows_distance(std::int64_t recorded, std::size_t bucket) {
  const std::int64_t typical = kBuckets[bucket].typical_rows;
  if (bucket_of(recorded) == bucket)
    return 0;
  if (2 * recorded < typical || recorded > 2 * typical)
    return kTooFar;
  return recorded < typical ? 0.05 : 0.06;
}

} // namespace

std::string_view origin_name(Origin origin) {
  return std::array{"user", "shipped", "nearest", "heuristic"}[static_cast<std::size_t>(origin)];
}

double Chooser::Option::distance_in(std::size_t bucket) const {
  return spec_distance + rows_distance(record.rows, bucket);
}

Chooser::Chooser(const Spec &spec) : Chooser(spec, users_records(spec), shipped_in_use()) {}

Chooser::Chooser(const Spec &spec, std::span<const Record> users, std::span<const Record> shipped)
    : spec_(spec->of_kernels()) {
  if (const std::optional<Spec> simpler = spec->simpler())
    simpler_.emplace_back(*simpler, users, shipped);
  consider(users, Origin::User);
  consider(shipped, Origin::Shipped);
}

void Chooser::consider(std::span<const Record> records, Origin source) {
  for (const Record &record : records) {
    if (&record.spec->kind() != &spec_->kind())
      continue;
    const double distance = record.spec == spec_ ? 0 : spec_->distance(record.spec);
    if (distance >= kTooFar)
      continue;
    std::optional<Schedule> schedule = parse_schedule(spec_, record.schedule);
    if (schedule && !spec_->uses_pdl())
      schedule = with_no_trigger(*schedule);
    if (schedule && !objection(spec_, *schedule, {record.gpu.arch}))
      options_.push_back({record, *schedule, source, distance});
    else if (distance == 0)
      warn_once("record " + record.schedule,
                cat("a tuning record names the schedule ", quote(record.schedule),
                    ", which is not legal for its spec and is ignored. Tune this spec again"));
  }
}

PerBucket<Choice> Chooser::choices(const cuda::GpuModel &gpu) const {
  PerBucket<Choice> chosen;
  PerBucket<double> best;
  best.fill(kTooFar);
  const PerBucket<Schedule> borrowed = simpler_.empty() ? PerBucket<Schedule>() : simpler_.front().schedules(gpu);
  std::ranges::transform(heuristic_schedules(spec_, {gpu.arch}, borrowed), chosen.begin(),
                         [](const Schedule &schedule) { return Choice{schedule}; });
  // The user's options come first, and so win a tie.
  for (const Option &option : options_) {
    const Record &record = option.record;
    for (std::size_t bucket = 0; bucket < chosen.size(); ++bucket) {
      const double distance = option.distance_in(bucket) + gpu_distance(record.gpu, gpu);
      if (distance >= best[bucket] || objection(spec_, option.schedule, {gpu.arch}))
        continue;
      best[bucket] = distance;
      const char *whose = option.source == Origin::User ? "your" : "shipped";
      if (distance == 0)
        chosen[bucket] = {option.schedule, option.source, cat(whose, " record")};
      else
        chosen[bucket] = {option.schedule, Origin::Nearest,
                          cat("nearest: ", whose, " record of ",
                              option.spec_distance == 0 ? "this spec" : cat("a like spec (", record.spec->shape(), ')'),
                              bucket_of(record.rows) == bucket ? "" : cat(" at ", counted(record.rows, "row")), " on ",
                              quote(record.gpu.name))};
      chosen[bucket].is_tuned = option.spec_distance == 0 && record.gpu == gpu;
    }
  }
  return chosen;
}

PerBucket<Schedule> Chooser::schedules(const cuda::GpuModel &gpu) const {
  PerBucket<Schedule> schedules;
  std::ranges::transform(choices(gpu), schedules.begin(), &Choice::schedule);
  return schedules;
}

PerBucket<std::set<Schedule>> Chooser::possible(cuda::Arch arch) const {
  PerBucket<std::set<Schedule>> all;
  std::ranges::transform(heuristic_schedules(spec_, {arch}), all.begin(),
                         [](const Schedule &usual) { return std::set{usual}; });
  for (const Chooser &simpler : simpler_) {
    const PerBucket<std::set<Schedule>> borrowed = simpler.possible(arch);
    for (std::size_t bucket = 0; bucket < all.size(); ++bucket)
      for (const Schedule &parts : borrowed[bucket])
        all[bucket].insert(heuristic_schedules(spec_, {arch}, in_every_bucket(parts))[bucket]);
  }
  // Whatever the GPU, a record can only win if no other from the same GPU is nearer.
  for (std::size_t bucket = 0; bucket < all.size(); ++bucket) {
    for (const Option &option : options_) {
      const auto outdoes = [&](const Option &other) {
        constexpr double kRounding = 1e-9;
        return other.record.gpu == option.record.gpu &&
               other.distance_in(bucket) + kRounding < option.distance_in(bucket);
      };
      if (option.record.gpu.arch.major == arch.major && option.distance_in(bucket) < kTooFar &&
          std::ranges::none_of(options_, outdoes) && !objection(spec_, option.schedule, {arch}))
        all[bucket].insert(option.schedule);
    }
  }
  return all;
}

} // namespace moegen
