#include "Tuning/GpuTrials.h"

#include <chrono>

#include "Compiler/Compiler.h"
#include "Reference/Samples.h"
#include "Support/Errors.h"
#include "Support/Parallel.h"

namespace moegen {
namespace {

// No block size divides it, so the last block is always partial.
constexpr std::int64_t kHardRows = 131;

} // namespace

GpuTrials::GpuTrials(const RouterSpec &spec, const Gpu &gpu)
    : spec_(spec), gpu_(gpu), hard_rows_(spec, gpu, sample_inputs(spec, kHardRows, Sample::Hard, 0)) {}

void GpuTrials::set_rows(std::int64_t rows) {
  graphs_.clear();
  bench_.emplace(spec_, gpu_, rows);
}

GpuTrials::Entrant GpuTrials::enter(const Schedule &schedule) const {
  Entrant entrant;
  try {
    const Kernel kernel = generate_router(spec_, schedule);
    entrant.cubin = gpu_.cubin_of(kernel);
    entrant.build = {entrant.cubin.registers, entrant.cubin.local_bytes};
    entrant.plan.emplace(spec_, kernel, gpu_.load_privately(kernel, entrant.cubin));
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
  const RouterPlan &plan = entrants_.at(schedule).plan.value();
  const auto fault = hard_rows_.find_fault(plan);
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
