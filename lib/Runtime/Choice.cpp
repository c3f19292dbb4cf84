#include "Runtime/Choice.h"

#include <algorithm>
#include <cmath>

#include "Spec/Meaning.h"
#include "Spec/Names.h"
#include "Spec/Schedule.h"
#include "Spec/SpecJson.h"
#include "Support/Environment.h"
#include "Support/Errors.h"

namespace moegen {
namespace {

// From this far on, the heuristic is the better guess.
constexpr double kTooFar = 1;

// What shapes the work on every expert, or of a block, must match. Other fields only touch the winners, or a load.
double router_distance(const RouterSpec &a, const RouterSpec &b) {
  const auto work = [](const RouterSpec &spec) {
    return std::tuple(spec.score, spec.bias, spec.select, drops_groups(spec) ? spec.groups : 1, zeroes_groups(spec),
                      spec.softcap != 0, spec.score == kSoftmax && spec.renormalize, size_of(spec.logits_dtype),
                      spec.count_load, spec.dense_weights || spec.dense_logits);
  };
  if (work(a) != work(b))
    return kTooFar;
  return 0.01 + 8 * doublings(a.experts, b.experts) + 2 * doublings(a.top_k, b.top_k) + (a.pdl == b.pdl ? 0 : 0.1) +
         (a.constant_tables == b.constant_tables ? 0 : 0.02) + (a.logits_dtype == b.logits_dtype ? 0 : 0.02);
}

// The other parts must match, but for their switches.
double spec_distance(const AnySpec &a, const AnySpec &b) {
  const auto work = [](const AnySpec &spec) {
    auto parts = std::tuple(spec.index(), gate_of(spec), sort_of(spec), activation_of(spec));
    if (auto &gate = std::get<1>(parts))
      gate->pdl = gate->constant_tables = true;
    if (auto &sort = std::get<2>(parts))
      sort->pdl = true;
    if (auto &activation = std::get<3>(parts))
      activation->pdl = true;
    return parts;
  };
  if (a == b)
    return 0;
  if (work(a) != work(b))
    return kTooFar;
  return router_of(a) ? router_distance(std::get<RouterSpec>(a), std::get<RouterSpec>(b)) : 0.1;
}

std::string shape_of(const AnySpec &spec) {
  const std::optional<RouterSpec> router = router_of(spec);
  return router ? cat(" (", router->experts, '/', router->top_k, ')') : "";
}

std::vector<Record> users_records(const AnySpec &spec) {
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

} // namespace

std::string_view origin_name(Origin origin) {
  return std::array{"user", "shipped", "nearest", "heuristic"}[static_cast<std::size_t>(origin)];
}

Chooser::Chooser(const AnySpec &spec) : Chooser(spec, users_records(spec), shipped_in_use()) {}

Chooser::Chooser(const AnySpec &spec, std::span<const Record> users, std::span<const Record> shipped)
    : spec_(kernel_spec(spec)) {
  if (const std::optional<RouterSpec> router = router_of(spec); router && parts_of(spec).size() > 1)
    simpler_.emplace_back(sort_of(spec) ? without_sort(*router) : without_gate(*router), users, shipped);
  consider(users, Origin::User);
  consider(shipped, Origin::Shipped);
}

void Chooser::consider(std::span<const Record> records, Origin source) {
  for (const Record &record : records) {
    const double distance = spec_distance(record.spec, spec_);
    if (distance >= kTooFar)
      continue;
    std::optional<Schedule> schedule = Schedule::parse(record.schedule);
    if (schedule && !wants_pdl(spec_))
      schedule = with_no_trigger(*schedule);
    if (schedule && !objection(spec_, *schedule))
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
  std::ranges::transform(heuristic_schedules(spec_, borrowed), chosen.begin(),
                         [](const Schedule &schedule) { return Choice{schedule}; });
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
                            option.spec_distance == 0 ? "this spec" : "a like spec" + shape_of(record.spec), " on ",
                            quote(record.gpu.name))};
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
  std::ranges::transform(heuristic_schedules(spec_), all.begin(),
                         [](const Schedule &usual) { return std::set{usual}; });
  for (const Chooser &simpler : simpler_) {
    const PerBucket<std::set<Schedule>> borrowed = simpler.possible(arch);
    for (std::size_t bucket = 0; bucket < all.size(); ++bucket)
      for (const Schedule &parts : borrowed[bucket])
        all[bucket].insert(heuristic_schedules(spec_, in_every_bucket(parts))[bucket]);
  }
  // Whatever the GPU, a record can only win if no other from the same GPU is nearer.
  for (const Option &option : options_) {
    const bool outdone = std::ranges::any_of(options_, [&](const Option &other) {
      return other.record.gpu == option.record.gpu && bucket_of(other.record.rows) == bucket_of(option.record.rows) &&
             other.spec_distance < option.spec_distance;
    });
    if (option.record.gpu.arch.major == arch.major && !outdone)
      all[bucket_of(option.record.rows)].insert(option.schedule);
  }
  return all;
}

} // namespace moegen
