#include "Tuning/Report.h"

#include "Common/Assertions.h"
#include "Kinds/Router/Schedule.h"

namespace moegen::test {
namespace {

Measurements measured(const std::string &device, const std::string &why) {
  const Candidate winner = {
      Schedule::of(RouteSchedule{.rows_per_block = 2}), Fate::Won, "the fastest", {.registers = 37}, {1.5, 1.25, 9}};
  const Candidate loser = {Schedule::of(RouteSchedule{.rows_per_block = 4}), Fate::FailedToBuild, why};
  return {device, {{RouterSpec{.experts = 8, .top_k = 2}, {{16, 0.5, {loser, winner}}}}}};
}

TEST(Report, ShowsEveryCandidateAndNeedsNoOtherFile) {
  const std::string html = html_report(measured("A GPU", "no room"));
  for (const char *part : {"The router e8-k2", "experts=8 top_k=2", "warp-rows2-vec1", "warp-rows4-vec1", ">37<",
                           ">1.50<", ">3.00<", "no room"})
    EXPECT_TRUE(contains(html, part));
  for (const char *part : {"src=", "href=", "url(", "nan", "inf"})
    EXPECT_FALSE(contains(html, part));
}

TEST(Report, EscapesText) {
  const std::string html = html_report(measured("R&D <b>", "no match for Row<8>"));
  EXPECT_TRUE(contains(html, "R&amp;D &lt;b&gt;"));
  EXPECT_TRUE(contains(html, "Row&lt;8&gt;"));
  EXPECT_FALSE(contains(html, "<b>"));
}

TEST(Report, SaysSoWhenNothingWasTimed) { EXPECT_TRUE(contains(html_report({"A GPU"}), "Nothing was left to time")); }

} // namespace
} // namespace moegen::test
