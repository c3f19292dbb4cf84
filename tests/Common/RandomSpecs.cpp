#include "Common/RandomSpecs.h"

#include <algorithm>

#include "Common/KindCases.h"
#include "Support/Errors.h"

namespace moegen::test {
namespace {

const SpecDraft &draft_named(std::string_view name) {
  for (const KindCases &cases : kind_cases())
    if (const auto found = std::ranges::find(cases.drafts, name, &SpecDraft::name); found != cases.drafts.end())
      return *found;
  fail(ErrorKind::Internal, "no kind has a draft named ", name);
}

} // namespace

std::vector<std::string_view> random_kinds() {
  std::vector<std::string_view> names;
  for (const KindCases &cases : kind_cases())
    for (const SpecDraft &draft : cases.drafts)
      names.push_back(draft.name);
  return names;
}

int random_size(Dice &dice, int most) {
  const int power = 1 << between(dice, 0, std::bit_width(static_cast<unsigned>(most)) - 1);
  const int size = dice.chance(0.6) ? power + pick(dice, {-1, 0, 0, 0, 1}) : between(dice, power, 2 * power);
  return std::clamp(size, 1, most);
}

Spec random_spec(Dice &dice, std::string_view kind, const Sizes &most) {
  constexpr int kMostDrafts = 1000;
  const SpecDraft &draft = draft_named(kind);
  for (int count = 1;; ++count) {
    try {
      const Spec spec = draft.make(dice, most);
      spec->validate();
      return spec;
    } catch (const Error &) {
      if (count == kMostDrafts)
        throw;
    }
  }
}

Schedule random_schedule(Dice &dice, const Spec &spec, const Target &target) {
  const std::size_t bucket = dice.between(0, kBuckets.size() - 1);
  Schedule schedule = heuristic_schedules(spec, target)[bucket];
  for (const Space *space : spec->spaces()) {
    const std::vector<Schedule> choices = variations(spec, schedule, *space, kBuckets[bucket].typical_rows, target);
    // Half are among the likeliest, or the families with few members would seldom run.
    schedule = choices.at(dice.chance(0.5) ? dice.between(0, std::ssize(choices) - 1)
                                           : random_size(dice, static_cast<int>(choices.size())) - 1);
  }
  return schedule;
}

} // namespace moegen::test
