#include <unistd.h>

#include "Command.h"
#include "Cuda/Nvrtc.h"
#include "Distributions/Offsets.h"
#include "Options.h"
#include "Runtime/Choice.h"
#include "Runtime/Gpu.h"
#include "SpecOptions.h"
#include "Support/Environment.h"
#include "Support/Errors.h"
#include "Support/Figures.h"
#include "Support/Memory.h"

namespace fs = std::filesystem;

namespace moegen::tool {
namespace {

// With a warning, kernels still run.
enum class Status : std::uint8_t { Ok, Warning, Failed, Skipped };

struct Finding {
  Status status;
  std::string text; // unless all is well, it ends with what to do
};

const char *status_name(Status status) {
  return std::array{"ok", "warning", "failed", "skipped"}[static_cast<std::size_t>(status)];
}

// Goes by the nearest folder that exists, so as to make none.
bool can_write(const fs::path &folder) {
  std::error_code failure;
  fs::path nearest = fs::absolute(folder, failure);
  while (!fs::exists(nearest, failure) && nearest.has_relative_path())
    nearest = nearest.parent_path();
  return fs::is_directory(nearest, failure) && ::access(nearest.c_str(), W_OK) == 0;
}

bool is_cache_only() { return environment_switch("MOEGEN_CACHE_ONLY", false); }

Finding examine_cache() {
  const Status trouble = is_cache_only() ? Status::Failed : Status::Warning;
  const std::optional<fs::path> root = cache_folder();
  if (!root)
    return {trouble, "there is none, since HOME is not set. Set MOEGEN_CACHE_DIR"};
  const CubinCache cache;
  for (const CacheFolder &folder : {cache.folder(), RecordStore().folder()})
    if (const std::optional<std::string> reason = folder.distrust())
      return {trouble, *reason};
  const std::vector<Cubin> cubins = cache.entries();
  double bytes = 0;
  for (const Cubin &cubin : cubins)
    bytes += static_cast<double>(cubin.image.size());
  const std::string facts = cat(root->string(), " holds ", counted(cubins.size(), "kernel"), ", in ",
                                decimals(bytes / (1 << 20), 1), " of ", cache_limit() >> 20, " MiB");
  if (is_cache_only() && cubins.empty())
    return {trouble, facts + ", and MOEGEN_CACHE_ONLY is on. Fill it with `moe-gen compile`"};
  if (!is_cache_only() && !can_write(*root / CacheFolder::kCubins))
    return {trouble, facts + ". It cannot be written, so others are compiled at every start. Set MOEGEN_CACHE_DIR to "
                             "a writable folder"};
  return {Status::Ok, facts};
}

// Each check builds on what those before it found.
class Examination {
public:
  explicit Examination(std::optional<Spec> spec) : spec_(std::move(spec)) {}

  Finding driver() {
    driver_version_ = cuda::driver_version();
    const std::string facts = "supports CUDA " + cuda::version_name(*driver_version_);
    if (*driver_version_ < 12000)
      return {Status::Failed, facts + ", and moe-gen needs 12.0 or later. Upgrade the driver"};
    return {Status::Ok, facts};
  }

  Finding gpu() {
    if (!driver_version_)
      return {Status::Skipped, "needs the driver"};
    const cuda::GpuModel &model = gpu_.emplace(0).model();
    return {Status::Ok, cat(model.name, ", ", model.arch.name(), ", ", model.multiprocessors, " multiprocessors")};
  }

  [[nodiscard]] Finding nvrtc() const {
    if (is_cache_only())
      return {Status::Skipped, "not needed, since MOEGEN_CACHE_ONLY is on"};
    const cuda::Arch arch = gpu_ ? gpu_->model().arch : target_gpu().arch;
    const Kernel kernel = advance_kernel(); // the smallest that there is
    const Cubin cubin = compile_cubin(kernel, arch, driver_version_);
    std::string facts = cat(cuda::version_name(cubin.nvrtc_version), " at ",
                            cuda::nvrtc_for(arch, driver_version_).path, " compiles for ", cubin.arch.name());
    if (gpu_) {
      try {
        std::ignore = gpu_->load_privately(kernel, cubin);
      } catch (const OutOfMemory &) {
        throw;
      } catch (const Error &error) {
        return {Status::Failed,
                cat(facts, ", but ", error.what(), ". Upgrade the driver, or set MOEGEN_NVRTC to an older NVRTC")};
      }
      facts += ", and the driver loads its code";
    }
    if (cubin.arch != arch)
      return {Status::Warning, cat(facts, ". For code that is made for ", arch.name(), ", use a newer NVRTC")};
    return {Status::Ok, facts};
  }

  [[nodiscard]] Finding tuning() const {
    if (!environment_switch("MOEGEN_TUNING", true))
      return {Status::Warning, "records are ignored. Unset MOEGEN_TUNING to use them"};
    if (!gpu_)
      return {Status::Skipped, "needs a GPU"};
    return spec_ ? coverage(*spec_, gpu_->model()) : record_counts(gpu_->model());
  }

private:
  static Finding record_counts(const cuda::GpuModel &gpu) {
    const auto users = std::ranges::count(RecordStore().all(), gpu, &Record::gpu);
    const auto shipped = std::ranges::count(shipped_records(), gpu, &Record::gpu);
    if (users + shipped == 0)
      return {Status::Warning, "no record is for this GPU. For the best speed, run `moe-gen tune` on your spec"};
    return {Status::Ok, cat("this GPU has ", counted(users, "record"), " of yours and ",
                            counted(shipped, "shipped one"), "; name a spec to see whether they cover it")};
  }

  static Finding coverage(const Spec &spec, const cuda::GpuModel &gpu) {
    const PerBucket<Choice> choices = Chooser(spec).choices(gpu);
    std::vector<std::int64_t> untuned = typical_rows(spec);
    std::erase_if(untuned, [&](std::int64_t rows) { return choices[bucket_of(rows)].is_tuned; });
    if (untuned.empty())
      return {Status::Ok, "this spec has a record for this GPU at every row count"};
    return {Status::Warning, cat("this spec lacks records for this GPU. For the best speed, run `moe-gen tune` on it "
                                 "with --rows ",
                                 join(untuned, ","))};
  }

  std::optional<Spec> spec_;
  std::optional<int> driver_version_;
  std::optional<Gpu> gpu_;
};

class Doctor {
public:
  explicit Doctor(CLI::App &app) : spec_(app) { add_json_flag(app, json_); }

  void run() const {
    Examination examination(spec_.is_given() ? std::optional(spec_.spec()) : std::nullopt);
    Json checks = Json::array();
    std::vector<std::vector<std::string>> lines = {{"check", "status", "finding"}};
    std::vector<std::string> failed;
    const auto check = [&](const char *name, const std::function<Finding()> &examine) {
      Finding finding = {Status::Failed, ""};
      try {
        finding = examine();
      } catch (const Error &error) {
        finding.text = error.what();
      }
      checks.push_back({{"check", name}, {"status", status_name(finding.status)}, {"finding", finding.text}});
      lines.push_back({name, status_name(finding.status), finding.text});
      if (finding.status == Status::Failed)
        failed.emplace_back(name);
    };
    check("driver", [&] { return examination.driver(); });
    check("gpu", [&] { return examination.gpu(); });
    check("nvrtc", [&] { return examination.nvrtc(); });
    check("cache", examine_cache);
    check("tuning", [&] { return examination.tuning(); });
    print(json_ ? to_text(checks) : table(lines));
    if (!failed.empty())
      fail(ErrorKind::Unavailable, "kernels cannot run on a GPU here; see: ", join(failed, ", "));
  }

private:
  SpecOptions spec_;
  bool json_ = false;
};

} // namespace

void add_doctor(CLI::App &app) {
  add_command<Doctor>(app, "doctor", "Check the driver, GPU, NVRTC, cache and tuning, and say what to do",
                      "moe-gen doctor --model deepseek-v3");
}

} // namespace moegen::tool
