// What must hold of any legal spec, short of running it.
#include "Common/RandomSpecs.h"

#include <gtest/gtest.h>

#include "Kernel/Scheduling.h"
#include "Kinds/Registry.h"

namespace moegen::test {
namespace {

TEST(RandomSpecs, ReadBackWithTheirSchedules) {
  const std::vector<std::string_view> kinds = random_kinds();
  for (std::uint64_t seed = 0; seed < 300 * kinds.size(); ++seed) {
    Dice dice(seed);
    const Spec spec = random_spec(dice, kinds[seed % kinds.size()],
                                  {.experts = kMostExperts, .hidden_size = 1 << 20, .width = 1 << 24});
    SCOPED_TRACE(changed_fields(spec).dump());
    ASSERT_EQ(spec_to_json(spec_from_json(spec_to_json(spec))), spec_to_json(spec));
    ASSERT_TRUE(spec_from_json(changed_fields(spec->of_kernels()))->of_kernels() == spec->of_kernels());
    const Schedule schedule = random_schedule(dice, spec);
    ASSERT_TRUE(parse_legal_schedule(spec, schedule.name()) == schedule) << schedule.name();
  }
}

} // namespace
} // namespace moegen::test
