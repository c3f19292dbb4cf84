// What must hold of any legal spec, short of running it.
#include "Common/RandomSpecs.h"

#include <gtest/gtest.h>

#include "Spec/Meaning.h"
#include "Spec/SpecJson.h"

namespace moegen::test {
namespace {

TEST(RandomSpecs, ReadBackWithTheirSchedules) {
  for (std::uint64_t seed = 0; seed < 300 * kRandomKinds.size(); ++seed) {
    Dice dice(seed);
    const AnySpec spec = random_spec(dice, kRandomKinds[seed % kRandomKinds.size()],
                                     {.experts = kMostExperts, .hidden_size = 1 << 20, .width = 1 << 24});
    SCOPED_TRACE(changed_fields(spec).dump());
    ASSERT_EQ(spec_to_json(spec_from_json(spec_to_json(spec))), spec_to_json(spec));
    ASSERT_TRUE(kernel_spec(spec_from_json(changed_fields(kernel_spec(spec)))) == kernel_spec(spec));
    const Schedule schedule = random_schedule(dice, spec);
    ASSERT_TRUE(parse_legal_schedule(spec, schedule.name()) == schedule) << schedule.name();
  }
}

} // namespace
} // namespace moegen::test
