#include <gtest/gtest.h>

#include "Common/RandomCases.h"
#include "Emulator/Sanitized.h"

namespace moegen::test {
namespace {

TEST(EmulatedRandomCases, MatchTheReference) {
  check_random_cases(sanitized_emulator(), {.experts = 300, .hidden_size = 256, .width = 700, .rows = 90},
                     /*schedules_each=*/1, /*cases_each=*/3);
}

} // namespace
} // namespace moegen::test
