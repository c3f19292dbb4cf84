#pragma once

#include <map>
#include <optional>

#include "Tuning/Contest.h"
#include "Tuning/Workbench.h"

namespace moegen {

// Builds, checks and times one spec's schedules on a GPU. Their modules are unloaded with this, and stay out of the
// cache.
class GpuTrials final : public Trials {
public:
  GpuTrials(const RouterSpec &spec, const Gpu &gpu);

  // Call this before checking or timing.
  void set_rows(std::int64_t rows);
  [[nodiscard]] double time_floor() const { return bench_.value().time_floor(); }
  [[nodiscard]] const Cubin &cubin_of(const Schedule &schedule) const { return entrants_.at(schedule).cubin; }

  std::vector<Build> build(std::span<const Schedule> schedules) override;
  std::optional<std::string> find_fault(const Schedule &schedule) override;
  std::vector<std::vector<double>> sample(std::span<const Schedule> schedules, int rounds) override;
  double seconds() override;

private:
  struct Entrant {
    Build build;
    Cubin cubin;
    std::optional<RouterPlan> plan;
  };

  [[nodiscard]] Entrant enter(const Schedule &schedule) const;

  const RouterSpec &spec_;
  const Gpu &gpu_;
  Examiner hard_rows_;
  std::map<Schedule, Entrant> entrants_;
  std::optional<Workbench> bench_;
  std::map<Schedule, cuda::Owned> graphs_; // last, so that they go before their modules
};

} // namespace moegen
