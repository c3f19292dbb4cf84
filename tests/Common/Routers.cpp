#include "Common/Routers.h"

#include <algorithm>
#include <map>
#include <random>

#include "Check/ArgumentTensors.h"
#include "Kernel/SpecJson.h"
#include "Support/Errors.h"

namespace moegen::test {
namespace {

std::vector<Schedule> pick_by_family(const std::vector<Schedule> &candidates, std::uint64_t seed) {
  std::map<std::pair<Family, bool>, std::vector<Schedule>> families;
  for (const Schedule &schedule : candidates)
    families[{route_of(schedule).family, route_of(schedule).buckets > 0}].push_back(schedule);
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
  const Spec spec = Spec(RouterSpec::from_model(model))->with(parse_json(fields));
  spec->validate();
  return *spec.as<RouterSpec>();
}

RouterSpec spec_with_every_input(Guard guard) {
  RouterSpec spec = model_with("deepseek-v4-flash", R"({"vl_bias": "token_range"})");
  spec.guard = guard;
  return spec;
}

Tensors guarded_inputs(const RouterSpec &spec, bool all_padding) {
  Tensors inputs = sample_inputs(spec, 67, Sample::Hard, 4);
  if (all_padding && spec.guard == Guard::Count)
    inputs.at("valid_rows").set(0, 0);
  if (all_padding && spec.guard == Guard::Mask)
    std::ranges::fill(inputs.at("is_padding").bytes, 1);
  if (spec.select == Select::Sample)
    inputs.at("sample_mode").set(0, 1); // only a draw reads both the seed and the distribution
  if (spec.deck)
    inputs.at("deck_turn").set(0, 77); // only a deal reads the deck
  return inputs;
}

Kernel generate_router(const RouterSpec &spec, const Schedule &schedule) {
  return generate_kernel(launches_of(spec, schedule, 1).at(0));
}

Plan plan_with(const RouterSpec &spec, const Schedule &schedule, const std::shared_ptr<const LoadedKernel> &kernel) {
  return {spec, [&](const Kernel & /*generated*/) { return kernel; }, Target(), in_every_bucket(schedule)};
}

std::vector<Schedule> one_of_each_family(const RouterSpec &spec, std::uint64_t seed) {
  return pick_by_family(legal_schedules(spec), seed);
}

std::vector<Schedule> one_of_each_family_with_vectors(const RouterSpec &spec) {
  std::vector<Schedule> candidates = legal_schedules(spec);
  std::erase_if(candidates, [&](const Schedule &schedule) { return route_of(schedule).width(spec.experts) == 1; });
  return pick_by_family(candidates, 0);
}

} // namespace moegen::test
