#pragma once

#include <list>
#include <map>
#include <mutex>
#include <optional>

#include "Tuning/Contest.h"
#include "Tuning/Workbench.h"

namespace moegen {

// Builds, checks and times one spec's schedules on a GPU. Their modules are unloaded with this, and stay out of the
// cache.
class GpuTrials final : public Trials {
public:
  GpuTrials(Spec spec, const Gpu &gpu);

  // Call this before building, checking or timing. Every time is then a geometric mean over these.
  void set_scenes(std::span<const Scene> scenes);
  [[nodiscard]] double time_floor() const;
  // Of the kernels that were timed.
  [[nodiscard]] const std::vector<const Cubin *> &cubins_of(const Schedule &schedule) const {
    return entrants_.at(schedule).cubins;
  }

  std::vector<Build> build(std::span<const Schedule> schedules) override;
  std::optional<std::string> find_fault(const Schedule &schedule) override;
  std::vector<std::vector<double>> sample(std::span<const Schedule> schedules, int rounds) override;
  double seconds() override;

private:
  // Schedules share kernels, and so do row counts.
  struct Module {
    std::mutex loading;
    Cubin cubin;
    std::shared_ptr<const LoadedKernel> kernel;
  };

  struct Entrant {
    Build build;
    std::vector<const Cubin *> cubins;
    std::optional<Plan> plan;
  };

  struct Stage {
    Stage(const Spec &spec, const Gpu &gpu, const Scene &scene) : bench(spec, gpu, scene) {}

    Workbench bench;
    std::map<Schedule, cuda::Owned> graphs;
  };

  [[nodiscard]] const Module &module_of(const Kernel &kernel);
  [[nodiscard]] Entrant enter(const Schedule &schedule);

  Spec spec_;
  const Gpu &gpu_;
  std::vector<std::int64_t> row_counts_; // timed, and hard
  std::optional<Examiner> hard_rows_;
  std::mutex mutex_;
  std::map<std::string, Module> modules_;
  std::map<Schedule, Entrant> entrants_;
  std::list<Stage> stages_; // last, so that the graphs go before their modules
};

} // namespace moegen
