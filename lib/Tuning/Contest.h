// Picks the fastest of some schedules at one row count. It knows nothing of GPUs, so tests can fake the clock.
#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "Kernel/Schedule.h"

namespace moegen {

struct Build {
  int registers = 0;
  int local_bytes = 0;
  std::optional<std::string> failure = std::nullopt;
};

// What a contest asks of the machine.
class Trials {
public:
  virtual ~Trials() = default;

  virtual std::vector<Build> build(std::span<const Schedule> schedules) = 0;
  // What is wrong with a built schedule's output, if anything.
  virtual std::optional<std::string> find_fault(const Schedule &schedule) = 0;
  // Times the schedules in turn, `rounds` times over. Gives each one's microseconds.
  virtual std::vector<std::vector<double>> sample(std::span<const Schedule> schedules, int rounds) = 0;
  // Since some fixed moment.
  virtual double seconds() = 0;
};

enum class Fate : std::uint8_t { Won, Slower, WithinNoise, Spills, Wrong, FailedToBuild, OutOfTime };

struct Candidate {
  Schedule schedule;
  Fate fate = Fate::OutOfTime;
  std::string why = "not tried: out of time"; // for people
  Build build = {};
  std::vector<double> samples = {};

  // Their median, if it was timed.
  [[nodiscard]] std::optional<double> microseconds() const;
};

struct Outcome {
  std::int64_t rows = 0;
  double floor_microseconds = 0;
  std::vector<Candidate> candidates; // the default first

  [[nodiscard]] const Candidate &winner() const;
};

std::string_view fate_name(Fate fate);
double median(std::vector<double> values);

// For candidates that have all been timed: the fastest wins.
void rank_by_time(std::vector<Candidate> &candidates);

// The first schedule is the default, which stays unless another beats it by more than the noise. No more are built
// once `trials.seconds()` has passed `deadline`. Throws if none is right.
std::vector<Candidate> hold_contest(Trials &trials, std::span<const Schedule> schedules, double deadline);

} // namespace moegen
