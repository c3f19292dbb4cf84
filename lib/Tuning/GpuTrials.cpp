#include "Tuning/GpuTrials.h"

#include <chrono>
#include <cmath>

#include "Check/ArgumentTensors.h"
#include "Support/Errors.h"
#include "Support/Memory.h"
#include "Support/Parallel.h"

namespace moegen {

GpuTrials::GpuTrials(Spec spec, const Gpu &gpu) : spec_(std::move(spec)), gpu_(gpu) {}

void GpuTrials::set_scenes(std::span<const Scene> scenes) {
  stages_.clear();
  entrants_.clear();
  row_counts_ = {spec_->hard_rows(scenes.front().rows)};
  hard_rows_.emplace(spec_, gpu_, sample_inputs(spec_, row_counts_.front(), Sample::Hard, 0));
  for (const Scene &scene : scenes) {
    row_counts_.push_back(scene.rows);
    stages_.emplace_back(spec_, gpu_, scene);
  }
}

double GpuTrials::time_floor() const {
  double mean = 1;
  for (const Stage &stage : stages_)
    mean *= std::pow(stage.bench.time_floor(), 1.0 / static_cast<double>(stages_.size()));
  return mean;
}

const GpuTrials::Module &GpuTrials::module_of(const Kernel &kernel) {
  std::unique_lock lock(mutex_);
  Module &module = modules_[cubin_key(kernel, gpu_.model().arch)];
  lock.unlock();
  const std::scoped_lock loading(module.loading);
  if (!module.kernel) {
    module.cubin = gpu_.cubin_of(kernel);
    module.kernel = gpu_.load_privately(kernel, module.cubin);
  }
  return module;
}

GpuTrials::Entrant GpuTrials::enter(const Schedule &schedule) {
  Entrant entrant;
  const auto load = [&](const Kernel &kernel) {
    const Module &module = module_of(kernel);
    const std::scoped_lock lock(mutex_);
    entrant.cubins.push_back(&module.cubin);
    entrant.build = {std::max(entrant.build.registers, module.cubin.registers),
                     std::max(entrant.build.local_bytes, module.cubin.local_bytes)};
    return module.kernel;
  };
  try {
    entrant.plan.emplace(spec_, load, gpu_.target(), in_every_bucket(schedule), row_counts_);
  } catch (const OutOfMemory &) {
    throw;
  } catch (const Error &error) {
    if (error.kind() == ErrorKind::Unavailable)
      throw;
    entrant.build.failure = error.what();
  }
  return entrant;
}

std::vector<Build> GpuTrials::build(std::span<const Schedule> schedules) {
  std::vector<std::pair<const Schedule, Entrant> *> fresh;
  for (const Schedule &schedule : schedules)
    if (const auto [entry, added] = entrants_.try_emplace(schedule); added)
      fresh.push_back(&*entry);
  parallel_for(fresh.size(), [&](std::size_t i) { fresh[i]->second = enter(fresh[i]->first); });

  std::vector<Build> builds;
  for (const Schedule &schedule : schedules)
    builds.push_back(entrants_.at(schedule).build);
  return builds;
}

std::optional<std::string> GpuTrials::find_fault(const Schedule &schedule) {
  const Plan &plan = entrants_.at(schedule).plan.value();
  const auto fault = hard_rows_.value().find_fault(plan);
  return fault ? fault : stages_.front().bench.find_fault(plan);
}

std::vector<std::vector<double>> GpuTrials::sample(std::span<const Schedule> schedules, int rounds) {
  std::vector means(schedules.size(), std::vector(rounds, 1.0));
  for (Stage &stage : stages_) {
    std::vector<cuda::Owned> graphs;
    for (const Schedule &schedule : schedules) {
      cuda::Owned &graph = stage.graphs[schedule];
      if (!graph)
        graph = stage.bench.capture(entrants_.at(schedule).plan.value());
      graphs.push_back(graph);
    }
    const std::vector<std::vector<double>> samples = stage.bench.sample(graphs, rounds);
    for (std::size_t i = 0; i < schedules.size(); ++i)
      for (int round = 0; round < rounds; ++round)
        means[i][round] *= std::pow(samples[i][round], 1.0 / static_cast<double>(stages_.size()));
  }
  return means;
}

double GpuTrials::seconds() {
  return std::chrono::duration<double>(std::chrono::steady_clock::now().time_since_epoch()).count();
}

} // namespace moegen
