#include "Tuning/Contest.h"

#include <algorithm>
#include <cmath>
#include <random>

#include "Common/Assertions.h"
#include "Kinds/Router/Schedule.h"

namespace moegen::test {
namespace {

struct Entrant {
  double microseconds = 2;
  Build build = {};
  std::optional<std::string> fault = std::nullopt;
  int interruptions = 0; // this many of its first samples take ten times as long
};

// A machine whose clock advances by a second for each build.
class FakeTrials final : public Trials {
public:
  explicit FakeTrials(std::vector<Entrant> entrants, double noise = 0, unsigned seed = 0)
      : entrants_(std::move(entrants)), noise_(noise), random_(seed) {}

  // In the order of the entrants.
  std::vector<Candidate> contest(double deadline = HUGE_VAL) {
    std::vector<Schedule> schedules(entrants_.size());
    for (std::size_t i = 0; i < schedules.size(); ++i)
      schedules[i] = Schedule::of(RouteSchedule{.rows_per_block = static_cast<int>(i)});
    return hold_contest(*this, schedules, deadline);
  }

  std::vector<Build> build(std::span<const Schedule> schedules) override {
    std::vector<Build> builds;
    for (const Schedule &schedule : schedules)
      builds.push_back(entrant(schedule).build);
    seconds_ += static_cast<double>(schedules.size());
    return builds;
  }

  std::optional<std::string> find_fault(const Schedule &schedule) override {
    EXPECT_FALSE(entrant(schedule).build.failure) << "a kernel that does not exist was run";
    return entrant(schedule).fault;
  }

  std::vector<std::vector<double>> sample(std::span<const Schedule> schedules, int rounds) override {
    std::vector<std::vector<double>> samples(schedules.size());
    for (int round = 0; round < rounds; ++round, slowness_ *= drift) {
      for (std::size_t i = 0; i < schedules.size(); ++i) {
        Entrant &timed = entrant(schedules[i]);
        const double delay = timed.interruptions-- > 0 ? 10 : 1;
        samples[i].push_back(timed.microseconds * slowness_ * delay * (1 + noise_ * normal_(random_)));
      }
    }
    return samples;
  }

  double seconds() override { return seconds_; }

  double drift = 1; // of every time, from one round to the next

private:
  Entrant &entrant(const Schedule &schedule) {
    return entrants_.at(schedule.get<RouteSchedule>().value().rows_per_block);
  }

  std::vector<Entrant> entrants_;
  double noise_;
  std::mt19937 random_;
  std::normal_distribution<double> normal_;
  double slowness_ = 1;
  double seconds_ = 0;
};

std::vector<Fate> fates(const std::vector<Candidate> &candidates) {
  std::vector<Fate> all(candidates.size());
  std::ranges::transform(candidates, all.begin(), &Candidate::fate);
  return all;
}

// Of 200 contests with 3% noise.
int wins_of(std::size_t index, const std::vector<Entrant> &entrants) {
  int wins = 0;
  for (unsigned seed = 0; seed < 200; ++seed)
    wins += FakeTrials(entrants, 0.03, seed).contest()[index].fate == Fate::Won ? 1 : 0;
  return wins;
}

// Three standard errors let about one contest in 300 through.
TEST(Contest, NoiseDoesNotUnseatTheDefault) { EXPECT_GE(wins_of(0, std::vector<Entrant>(40)), 197); }

TEST(Contest, ARealGainIsFoundInNoise) {
  std::vector<Entrant> entrants(40);
  entrants[35].microseconds *= 0.9;
  EXPECT_EQ(wins_of(35, entrants), 200);
}

TEST(Contest, ATinyGainIsNotWorthAChange) {
  const std::vector<Candidate> candidates = FakeTrials({{2}, {1.99}, {3}}).contest();
  EXPECT_EQ(fates(candidates), (std::vector{Fate::Won, Fate::WithinNoise, Fate::Slower}));
  EXPECT_EQ(candidates[2].why, "50% slower");
}

TEST(Contest, AnInterruptedSampleDoesNotHideTheFastest) {
  EXPECT_EQ(FakeTrials({{2}, {.microseconds = 1.5, .interruptions = 1}, {1.9}}).contest()[1].fate, Fate::Won);
}

TEST(Contest, CandidatesAreTimedTogetherSoThatDriftFavoursNone) {
  for (const double drift : {0.998, 1.002}) {
    FakeTrials trials(std::vector<Entrant>(10));
    trials.drift = drift;
    const std::vector<Candidate> candidates = trials.contest();
    EXPECT_EQ(candidates[0].fate, Fate::Won);
    EXPECT_EQ(candidates[9].samples.front(), 2);
  }
}

TEST(Contest, CloseCandidatesGetMoreSamples) {
  const std::vector<Candidate> candidates = FakeTrials({{2}, {2.02}, {2.2}, {4}}).contest();
  EXPECT_GT(candidates[1].samples.size(), candidates[2].samples.size());
  EXPECT_GT(candidates[2].samples.size(), candidates[3].samples.size());
}

TEST(Contest, ARunawayWinnersTimeRestsOnManySamples) {
  EXPECT_GT(FakeTrials({{2}, {4}}).contest()[0].samples.size(), 10U);
}

TEST(Contest, FastCandidatesThatAreUnfitAreReportedAndNeverTimed) {
  const std::vector<Candidate> candidates = FakeTrials({{2},
                                                        {.microseconds = 1, .fault = "row 130 is junk"},
                                                        {1, {.local_bytes = 16}},
                                                        {1, {.failure = "too many registers"}}})
                                                .contest();
  EXPECT_EQ(fates(candidates), (std::vector{Fate::Won, Fate::Wrong, Fate::Spills, Fate::FailedToBuild}));
  EXPECT_TRUE(contains(candidates[1].why, "row 130 is junk"));
  EXPECT_TRUE(contains(candidates[2].why, "16 bytes"));
  EXPECT_TRUE(contains(candidates[3].why, "too many registers"));
  EXPECT_EQ(std::ranges::count(candidates, std::vector<double>(), &Candidate::samples), 3);
}

TEST(Contest, ADefaultMaySpillButMayNotBeWrong) {
  const Entrant spilling = {2, {.local_bytes = 16}};
  EXPECT_EQ(fates(FakeTrials({spilling, spilling}).contest()), (std::vector{Fate::Won, Fate::Spills}));
  const Entrant wrong = {.microseconds = 1, .fault = "junk"};
  EXPECT_EQ(fates(FakeTrials({wrong, {3}, {2}}).contest()), (std::vector{Fate::Wrong, Fate::Slower, Fate::Won}));
  EXPECT_TRUE(fails(ErrorKind::Internal, "no schedule works", [&] { FakeTrials({wrong, wrong}).contest(); }));
}

TEST(Contest, PastTheDeadlineTheBestSoFarWins) {
  std::vector<Entrant> entrants(100);
  entrants[3].microseconds = 1.5;
  entrants[99].microseconds = 1;
  EXPECT_EQ(FakeTrials(entrants).contest()[99].fate, Fate::Won);

  FakeTrials trials(entrants);
  const std::vector<Candidate> candidates = trials.contest(10);
  EXPECT_EQ(candidates[3].fate, Fate::Won);
  EXPECT_EQ(candidates[99].fate, Fate::OutOfTime);
  EXPECT_EQ(trials.seconds(), 100 - std::ranges::count(fates(candidates), Fate::OutOfTime));
}

TEST(Contest, TheDeadlineWaitsForOneThatWorks) {
  std::vector<Entrant> entrants(100, {.fault = "junk"});
  entrants[70] = {};
  EXPECT_EQ(FakeTrials(entrants).contest(0)[70].fate, Fate::Won);
}

} // namespace
} // namespace moegen::test
