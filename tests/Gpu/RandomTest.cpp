#include "Common/RandomCases.h"
#include "Gpu/GpuTest.h"

namespace moegen::test {
namespace {

using GpuRandomCases = GpuTest;

TEST_F(GpuRandomCases, MatchTheReferenceAndEachOther) {
  check_random_cases(gpu(), {.experts = kMostExperts, .hidden_size = 8192, .width = 8192, .rows = 700},
                     /*schedules_each=*/3, /*cases_each=*/3);
}

} // namespace
} // namespace moegen::test
