#include "Tuning/GpuTrials.h"

#include <chrono>

#include "Check/ArgumentTensors.h"
#include "Support/Errors.h"
#include "Support/Memory.h"
#include "Support/Parallel.h"

namespace moegen {

GpuTrials::GpuTrials(Spec spec, const Gpu &gpu) : spec_(std::move(spec)), gpu_(gpu) {}

void GpuTrials::set_rows(std::int64_t rows) {
  graphs_.clear();
  entrants_.clear();
  row_counts_ = {rows, spec_->hard_rows(rows)};
  hard_rows_.emplace(spec_, gpu_, sample_inputs(spec_, row_counts_.back(), Sample::Hard, 0));
  bench_.emplace(spec_, gpu_, rows);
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
  return fault ? fault : bench_.value().find_fault(plan);
}

std::vector<std::vector<double>> GpuTrials::sample(std::span<const Schedule> schedules, int rounds) {
  std::vector<cuda::Owned> graphs;
  for (const Schedule &schedule : schedules) {
    cuda::Owned &graph = graphs_[schedule];
    if (!graph)
      graph = bench_.value().capture(entrants_.at(schedule).plan.value());
    graphs.push_back(graph);
  }
  return bench_.value().sample(graphs, rounds);
}

double GpuTrials::seconds() {
  return std::chrono::duration<double>(std::chrono::steady_clock::now().time_since_epoch()).count();
}

} // namespace moegen
