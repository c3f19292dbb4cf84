#include "Common/Routers.h"

#include <map>
#include <random>

#include "Spec/SpecJson.h"
#include "Support/Errors.h"

namespace moegen::test {
namespace {

std::vector<Schedule> pick_by_family(const std::vector<Schedule> &candidates, std::uint64_t seed) {
  std::map<std::pair<Family, bool>, std::vector<Schedule>> families;
  for (const Schedule &schedule : candidates)
    families[{schedule.route.value().family, schedule.route.value().buckets > 0}].push_back(schedule);
  if (families.empty())
    fail(ErrorKind::Internal, "there is no schedule to test");
  std::mt19937_64 random(seed);
  std::vector<Schedule> picked;
  picked.reserve(families.size());
  for (const auto &[family, members] : families)
    picked.push_back(members[random() % members.size()]);
  return picked;
}

} // namespace

RouterSpec model_with(std::string_view model, std::string_view fields) {
  RouterSpec spec = RouterSpec::from_model(model);
  apply_fields(spec, parse_json(fields));
  spec.validate();
  return spec;
}

Kernel generate_router(const RouterSpec &spec, const Schedule &schedule) {
  return generate_kernel(launches_of(spec, schedule, 1).at(0));
}

Plan plan_with(const RouterSpec &spec, const Schedule &schedule, const std::shared_ptr<const LoadedKernel> &kernel) {
  return {spec, [&](const Kernel & /*generated*/) { return kernel; }, in_every_bucket(schedule)};
}

std::vector<Schedule> one_of_each_family(const RouterSpec &spec, std::uint64_t seed) {
  return pick_by_family(legal_schedules(spec), seed);
}

std::vector<Schedule> one_of_each_family_with_vectors(const RouterSpec &spec) {
  std::vector<Schedule> candidates = legal_schedules(spec);
  std::erase_if(candidates, [](const Schedule &schedule) { return schedule.route.value().vector == 1; });
  return pick_by_family(candidates, 0);
}

} // namespace moegen::test
