#include "Tuning/Contest.h"

#include <algorithm>
#include <array>
#include <cmath>

#include "Support/Errors.h"
#include "Support/Figures.h"

namespace moegen {
namespace {

constexpr std::size_t kBuiltAtOnce = 32;
constexpr int kFinalRounds = 21;
// A gain must be this large, and this many standard errors.
constexpr double kSmallestGain = 0.01;
constexpr double kStandardErrors = 3;

// After each heat, those within `margin` of the best go on.
struct Heat {
  int rounds;
  double margin;
};
constexpr auto kHeats = std::to_array<Heat>({{2, 0.15}, {5, 0.04}, {10, 0}});

using Field = std::vector<Candidate *>;

double time_of(const Candidate *candidate) { return median(candidate->samples); }

// Of the median, from the median deviation, so that an outlier does not hide a gain.
double standard_error(const std::vector<double> &samples) {
  std::vector<double> deviations = samples;
  const double middle = median(samples);
  for (double &deviation : deviations)
    deviation = std::abs(deviation - middle);
  return 1.86 * median(deviations) / std::sqrt(static_cast<double>(samples.size()));
}

void settle(Candidate &candidate, Fate fate, std::string why) {
  candidate.fate = fate;
  candidate.why = std::move(why);
}

std::vector<Schedule> schedules_of(const Field &field) {
  std::vector<Schedule> schedules;
  for (const Candidate *candidate : field)
    schedules.push_back(candidate->schedule);
  return schedules;
}

void add_samples(Trials &trials, const Field &field, int rounds) {
  const auto samples = trials.sample(schedules_of(field), rounds);
  for (std::size_t i = 0; i < field.size(); ++i)
    field[i]->samples.insert(field[i]->samples.end(), samples[i].begin(), samples[i].end());
}

// A default that spills still runs, since all the others may spill too.
bool qualifies(Trials &trials, Candidate &candidate, bool is_default) {
  if (candidate.build.failure)
    settle(candidate, Fate::FailedToBuild, *candidate.build.failure);
  else if (candidate.build.local_bytes > 0 && !is_default)
    settle(candidate, Fate::Spills, cat("spills ", candidate.build.local_bytes, " bytes to local memory"));
  else if (const auto fault = trials.find_fault(candidate.schedule))
    settle(candidate, Fate::Wrong, "wrong output: " + *fault);
  else
    return true;
  return false;
}

Field qualify(Trials &trials, std::vector<Candidate> &candidates, double deadline) {
  Field field;
  for (std::size_t first = 0; first < candidates.size() && (field.empty() || trials.seconds() < deadline);
       first += kBuiltAtOnce) {
    Field batch;
    for (Candidate &candidate : std::span(candidates).subspan(first, std::min(kBuiltAtOnce, candidates.size() - first)))
      batch.push_back(&candidate);
    const std::vector<Build> builds = trials.build(schedules_of(batch));
    for (std::size_t i = 0; i < batch.size(); ++i) {
      batch[i]->build = builds[i];
      if (qualifies(trials, *batch[i], first + i == 0))
        field.push_back(batch[i]);
    }
  }
  if (field.empty())
    fail(ErrorKind::Internal, "no schedule works; ", candidates.front().schedule.name(), ": ", candidates.front().why);
  return field;
}

Candidate *fastest(Trials &trials, Field field) {
  for (const Heat &heat : kHeats) {
    add_samples(trials, field, heat.rounds);
    const double limit = time_of(std::ranges::min(field, {}, time_of)) * (1 + heat.margin);
    // By its best sample, since one interruption would move the median of so few.
    std::erase_if(field, [&](const Candidate *candidate) { return std::ranges::min(candidate->samples) > limit; });
  }
  return std::ranges::min(field, {}, time_of);
}

// The fastest of many is partly the luckiest, so the final is decided on fresh samples alone.
Candidate *hold_final(Trials &trials, Candidate &usual, Candidate &challenger) {
  usual.samples.clear();
  challenger.samples.clear();
  add_samples(trials, {&usual, &challenger}, kFinalRounds);
  // Not std::hypot, which alone would tie the library to glibc 2.35.
  const auto variance = [](const Candidate &one) { return std::pow(standard_error(one.samples), 2); };
  const double noise = kStandardErrors * std::sqrt(variance(usual) + variance(challenger));
  const double gain = time_of(&usual) - time_of(&challenger);
  return gain > std::max(noise, kSmallestGain * time_of(&usual)) ? &challenger : &usual;
}

void settle_losers(const Field &field, const Candidate &winner) {
  for (Candidate *loser : field) {
    const double excess = time_of(loser) / time_of(&winner) - 1;
    if (excess > 0)
      settle(*loser, Fate::Slower, percent(excess) + " slower");
    else
      settle(*loser, Fate::WithinNoise, cat("its gain of ", percent(std::abs(excess)), " is within the noise"));
  }
}

} // namespace

std::optional<double> Candidate::microseconds() const {
  return samples.empty() ? std::nullopt : std::optional(median(samples));
}

const Candidate &Outcome::winner() const { return *std::ranges::find(candidates, Fate::Won, &Candidate::fate); }

std::string_view fate_name(Fate fate) {
  constexpr std::array kFates = {"won", "slower", "within_noise", "spills", "wrong", "failed_to_build", "out_of_time"};
  return kFates[static_cast<std::size_t>(fate)];
}

double median(std::vector<double> values) {
  std::ranges::sort(values);
  return (values[values.size() / 2] + values[(values.size() - 1) / 2]) / 2;
}

void rank_by_time(std::vector<Candidate> &candidates) {
  Field field;
  for (Candidate &candidate : candidates)
    field.push_back(&candidate);
  Candidate &winner = *std::ranges::min(field, {}, time_of);
  settle_losers(field, winner);
  settle(winner, Fate::Won, "the fastest");
}

std::vector<Candidate> hold_contest(Trials &trials, std::span<const Schedule> schedules, double deadline) {
  std::vector<Candidate> candidates;
  for (const Schedule &schedule : schedules)
    candidates.push_back({schedule});
  const Field field = qualify(trials, candidates, deadline);

  Candidate &usual = candidates.front();
  Candidate *winner = fastest(trials, field);
  if (winner != &usual && field.front() == &usual)
    winner = hold_final(trials, usual, *winner);

  settle_losers(field, *winner);
  settle(*winner, Fate::Won,
         winner == &usual || usual.samples.empty()
             ? "no other is clearly faster"
             : percent(1 - time_of(winner) / time_of(&usual)) + " faster than the default");
  return candidates;
}

} // namespace moegen
