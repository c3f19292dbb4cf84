#include "Common/RandomCases.h"

#include <atomic>
#include <chrono>
#include <iostream>
#include <mutex>
#include <set>
#include <thread>

#include <gtest/gtest.h>

#include "Kernel/SpecJson.h"
#include "Support/Environment.h"
#include "Support/Errors.h"
#include "Support/Parallel.h"
#include "Tuning/Verify.h"

namespace moegen::test {
namespace {

// After a fault that spoils the device, every case would fail.
constexpr int kMostFaults = 40;

struct Case {
  std::uint64_t seed;
  std::string_view kind;
  Spec spec;
  std::vector<Schedule> schedules;
  std::int64_t rows;
};

Case random_case(std::uint64_t seed, const Sizes &most, int schedules_each, const Target &target) {
  Dice dice(seed);
  const std::vector<std::string_view> kinds = random_kinds();
  const std::string_view kind = kinds[seed % kinds.size()];
  const Spec spec = random_spec(dice, kind, most);
  std::set<Schedule> schedules;
  for (int i = 0; i < schedules_each; ++i)
    schedules.insert(random_schedule(dice, spec, target));
  // Half have enough rows for every kind of hard one.
  const int rows = dice.chance(0.5) ? random_size(dice, most.rows) : static_cast<int>(dice.between(35, most.rows));
  return {seed, kind, spec, {schedules.begin(), schedules.end()}, rows};
}

std::vector<Verdict> verdicts_on(const Case &one, const Device &device) {
  try {
    return verify_schedules(one.spec, device, one.schedules, one.rows, one.seed);
  } catch (const std::exception &error) {
    return {{.fault = error.what()}};
  }
}

std::string command_for(const Case &one) {
  std::vector<std::string> names;
  names.reserve(one.schedules.size());
  for (const Schedule &schedule : one.schedules)
    names.push_back(schedule.name());
  return cat("echo '", changed_fields(one.spec).dump(), "' | moe-gen verify --spec /dev/stdin --schedule ",
             join(names, ","), " --rows ", one.rows, " --seed ", one.seed);
}

class Tally {
public:
  void add(const Case &one, const std::vector<Verdict> &verdicts) {
    const std::scoped_lock lock(mutex_);
    Counts &counts = kinds_[one.kind];
    ++counts.specs;
    for (const Verdict &verdict : verdicts) {
      ++counts.schedules;
      counts.rows += verdict.rows;
      counts.near_ties += verdict.near_ties;
    }
    const auto wrong = std::ranges::find_if(verdicts, [](const Verdict &verdict) { return verdict.fault.has_value(); });
    if (wrong != verdicts.end()) {
      ++faults_;
      ADD_FAILURE() << wrong->fault.value() << '\n' << command_for(one);
    }
  }

  [[nodiscard]] int faults() const { return faults_; }

  void print() const {
    Counts all;
    for (const auto &[kind, counts] : kinds_) {
      counts.print(kind);
      all = {all.specs + counts.specs, all.schedules + counts.schedules, all.rows + counts.rows,
             all.near_ties + counts.near_ties};
    }
    all.print("in all");
    std::cout << faults_ << " specs were wrong\n";
    EXPECT_GT(all.rows, 0);
  }

private:
  struct Counts {
    std::int64_t specs = 0;
    std::int64_t schedules = 0;
    std::int64_t rows = 0;
    std::int64_t near_ties = 0;

    void print(std::string_view what) const {
      std::cout << what << ": " << specs << " specs, " << schedules << " schedules, " << rows << " rows, " << near_ties
                << " near ties\n";
    }
  };

  std::mutex mutex_;
  std::map<std::string_view, Counts> kinds_;
  std::atomic<int> faults_ = 0;
};

std::int64_t setting(const char *name) { return as_integer(environment(name).value_or("0"), name); }

} // namespace

void check_random_cases(const Device &device, const Sizes &most, int schedules_each, int cases_each) {
  const std::int64_t cases = cases_each * std::ssize(random_kinds());
  using Clock = std::chrono::steady_clock;
  const std::int64_t first_seed = setting("MOEGEN_RANDOM_SEED");
  const std::chrono::seconds length(setting("MOEGEN_RANDOM_SECONDS"));
  const Clock::time_point deadline = Clock::now() + length;
  const auto is_wanted = [&](int index) { return length.count() > 0 ? Clock::now() < deadline : index < cases; };

  Tally tally;
  std::atomic<int> next = 0;
  parallel_for(std::max(std::thread::hardware_concurrency(), 1U), [&](std::size_t /*worker*/) {
    for (int index = next++; is_wanted(index) && tally.faults() < kMostFaults; index = next++) {
      const Case one = random_case(first_seed + index, most, schedules_each, device.target());
      // A sanitizer's report ends the program, so this must come first.
      if (environment("MOEGEN_RANDOM_VERBOSE"))
        std::cerr << command_for(one) + '\n';
      tally.add(one, verdicts_on(one, device));
    }
  });
  tally.print();
}

} // namespace moegen::test
