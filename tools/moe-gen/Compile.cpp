#include "Cache/Manifest.h"
#include "Command.h"
#include "Compiler/Compiler.h"
#include "Cuda/NvrtcLibrary.h"
#include "Distributions/Offsets.h"
#include "Kernel/Scheduling.h"
#include "Options.h"
#include "Runtime/Choice.h"
#include "SpecOptions.h"
#include "Support/Errors.h"
#include "Support/Figures.h"
#include "Support/Parallel.h"

namespace moegen::tool {
namespace {

struct Job {
  Kernel kernel;
  cuda::Arch arch;
};

std::vector<Launch> every_launch(const Spec &spec, const PerBucket<std::set<Schedule>> &schedules, cuda::Arch arch) {
  std::vector<Launch> launches;
  for (std::size_t bucket = 0; bucket < schedules.size(); ++bucket)
    for (const Schedule &schedule : schedules[bucket])
      for (const RowSpan &span : spans_of(spec, schedule, bucket))
        std::ranges::move(launches_of(spec, schedule, span.most, {arch}), std::back_inserter(launches));
  return launches;
}

class Compile {
public:
  explicit Compile(CLI::App &app) : spec_(app) {
    app.add_option("--arch", archs_, "Targets, with commas between them")->delimiter(',')->required();
    app.add_option("--manifest", manifest_, "Compile the routers of a file that MOEGEN_MANIFEST recorded")
        ->type_name("FILE");
    add_json_flag(app, json_);
  }

  void run() const {
    const CubinCache cache;
    std::set<std::string> keys;
    std::vector<Job> missing;
    for (const Job &job : jobs()) {
      // NVRTC is asked for its target only on a miss, so that a full cache needs none.
      const bool hit = cache.find(cubin_key(job.kernel, job.arch)).has_value();
      const cuda::Arch target = hit ? job.arch : cuda::nvrtc_for(job.arch).target;
      const std::string key = cubin_key(job.kernel, target);
      if (keys.insert(key).second && !hit && (target == job.arch || !cache.find(key)))
        missing.push_back(job);
    }
    parallel_for(missing.size(), [&](std::size_t i) { cache.save(compile_cubin(missing[i].kernel, missing[i].arch)); });
    cache.trim(keys);
    const std::size_t compiled = missing.size();
    const std::size_t cached = keys.size() - compiled;
    print(json_ ? to_text({{"compiled", compiled}, {"cached", cached}})
                : cat("compiled ", counted(compiled, "kernel"), "; ", counted(cached, "was", "were"),
                      " in the cache already\n"));
  }

private:
  [[nodiscard]] std::vector<ManifestEntry> entries() const {
    std::vector<ManifestEntry> entries = manifest_ ? read_manifest(*manifest_) : std::vector<ManifestEntry>();
    if (!manifest_ || spec_.is_given())
      for (const LayerSpec &one : spec_.specs())
        entries.push_back({one.spec});
    for (const auto &[spec, named] : std::vector(entries))
      if (const std::optional<Shortcut> shortcut = spec->shortcut())
        entries.push_back({shortcut->spec, named ? std::optional(parts_for(shortcut->spec, *named)) : std::nullopt});
    return entries;
  }

  [[nodiscard]] std::vector<Job> jobs() const {
    std::vector<Job> jobs;
    std::set<std::string> keys;
    const auto add_once = [&](Kernel kernel, cuda::Arch arch) {
      if (keys.insert(cubin_key(kernel, arch)).second)
        jobs.push_back({std::move(kernel), arch});
    };
    for (const auto &[spec, named] : entries()) {
      for (const std::string &name : archs_) {
        const auto arch = cuda::Arch::parse(name);
        if (spec->signature().find("distribution") != nullptr || spec->signature().find("deck") != nullptr)
          add_once(advance_kernel(), arch);
        for (const Launch &launch :
             every_launch(spec, named ? in_every_bucket(std::set{named.value()}) : Chooser(spec).possible(arch), arch))
          add_once(generate_kernel(launch), arch);
      }
    }
    return jobs;
  }

  SpecOptions spec_;
  std::vector<std::string> archs_;
  std::optional<std::string> manifest_;
  bool json_ = false;
};

} // namespace

void add_compile(CLI::App &app) {
  add_command<Compile>(app, "compile", "Fill the cache ahead of time, as in a container build; needs no GPU",
                       "MOEGEN_CACHE_DIR=/opt/moe-gen moe-gen compile --model deepseek-v3 --arch sm_90,sm_100");
}

} // namespace moegen::tool
