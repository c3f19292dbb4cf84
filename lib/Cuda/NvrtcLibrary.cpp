#include "Cuda/NvrtcLibrary.h"

#include <algorithm>
#include <array>
#include <dlfcn.h>
#include <map>
#include <mutex>
#include <set>

#include "Cuda/Nvrtc.h"
#include "Cuda/Toolkit.h"
#include "Support/DynamicLibrary.h"
#include "Support/Environment.h"
#include "Support/Errors.h"
#include "Support/Files.h"

namespace fs = std::filesystem;

namespace moegen::cuda {
namespace {

// Code for a Tegra runs on no other GPU, whatever its minor version.
constexpr std::array kTegras = {Arch{8, 7}, Arch{10, 1}};

// The latest that this NVRTC has, of the targets whose code runs on `arch`.
std::optional<Arch> best_target(const DynamicLibrary &library, Arch arch) {
  int (*count_archs)(int *) = nullptr;
  int (*list_archs)(int *) = nullptr;
  library.bind(count_archs, "nvrtcGetNumSupportedArchs");
  library.bind(list_archs, "nvrtcGetSupportedArchs");
  int count = 0;
  count_archs(&count);
  std::vector<int> numbers(count);
  list_archs(numbers.data());
  for (Arch target = arch; target.minor >= 0; --target.minor)
    if (std::ranges::count(numbers, 10 * target.major + target.minor) > 0 &&
        (target == arch || std::ranges::count(kTegras, target) == 0))
      return target;
  return std::nullopt;
}

// Throws, with the reason, if this one will not do.
Nvrtc bind(const DynamicLibrary &library, Arch arch, std::optional<int> driver_version) {
  Nvrtc api = {};
  library.bind(api.create, "nvrtcCreateProgram");
  library.bind(api.destroy, "nvrtcDestroyProgram");
  library.bind(api.compile, "nvrtcCompileProgram");
  library.bind(api.log.size, "nvrtcGetProgramLogSize");
  library.bind(api.log.get, "nvrtcGetProgramLog");
  library.bind(api.ptx.size, "nvrtcGetPTXSize");
  library.bind(api.ptx.get, "nvrtcGetPTX");
  library.bind(api.cubin.size, "nvrtcGetCUBINSize");
  library.bind(api.cubin.get, "nvrtcGetCUBIN");
  int (*version)(int *, int *) = nullptr;
  library.bind(version, "nvrtcVersion");
  int major = 0;
  int minor = 0;
  version(&major, &minor);
  api.version = 1000 * major + 10 * minor;
  Dl_info info = {};
  ::dladdr(reinterpret_cast<const void *>(api.compile), &info);
  api.path = info.dli_fname;

  if (driver_version && major > *driver_version / 1000)
    fail(ErrorKind::Unavailable, "NVRTC ", version_name(api.version), " is newer than the driver, which supports CUDA ",
         version_name(*driver_version));
  const std::optional<Arch> target = best_target(library, arch);
  if (!target)
    fail(ErrorKind::Unavailable, "NVRTC ", version_name(api.version), " cannot compile for ", arch.name());
  api.target = *target;
  return api;
}

// Paths, and names for the system's loader, in the order of preference.
std::vector<std::string> places(bool driver_is_cuda_12) {
  std::array<std::string, 2> names = {"libnvrtc.so.13", "libnvrtc.so.12"};
  if (driver_is_cuda_12)
    std::ranges::reverse(names);
  std::vector<std::string> all;
  std::ranges::copy_if(names, std::back_inserter(all), DynamicLibrary::is_loaded);
  std::set<fs::path> seen;
  for (const std::string &name : names) {
    for (const fs::path &folder : toolkit_folders())
      for (const char *lib : {"lib64", "lib"})
        if (std::error_code missing; seen.insert(fs::canonical(folder / lib / name, missing)).second && !missing)
          all.push_back(folder / lib / name);
    all.push_back(name);
  }
  return all;
}

// glibc gives no cause for a failed mapping.
std::string load_failure(const std::string &why) {
  const bool unmapped = why.find("failed to map") != std::string::npos;
  return cat("NVRTC cannot be loaded (", why, ')',
             unmapped ? ": the process is out of host memory, or that file system allows no execution" : "");
}

// Goes through the places, and remembers why each will not do.
class Search {
public:
  Search(Arch arch, std::optional<int> driver_version) : arch_(arch), driver_version_(driver_version) {}

  Nvrtc best() {
    const std::optional<std::string> named = environment("MOEGEN_NVRTC");
    std::optional<std::pair<std::string, Arch>> second_best;
    for (const std::string &place : named ? std::vector{*named} : places(driver_is_cuda_12())) {
      std::string why;
      const std::optional<DynamicLibrary> library = DynamicLibrary::open(place, why);
      if (!library && (named || fs::path(place).has_parent_path()))
        note(load_failure(why));
      if (!library)
        continue;
      const std::optional<Nvrtc> nvrtc = examine(*library);
      if (nvrtc && nvrtc->target == arch_)
        return *nvrtc;
      if (nvrtc && (!second_best || nvrtc->target > second_best->second))
        second_best = {place, nvrtc->target};
      // Left loaded, it would answer to its name, for this search and for the rest of the program.
      library->close();
    }
    std::string why;
    if (const auto library = second_best ? DynamicLibrary::open(second_best->first, why) : std::nullopt)
      return bind(*library, arch_, driver_version_);
    fail(ErrorKind::Unavailable, reasons_.empty() ? "NVRTC 12 or 13 was not found" : join(reasons_, "; "),
         named ? ". No other is tried while MOEGEN_NVRTC is set. " : ". ", remedy());
  }

private:
  [[nodiscard]] bool driver_is_cuda_12() const { return driver_version_ && *driver_version_ < 13000; }

  void note(const std::string &reason) { reasons_.insert(reason); }

  std::optional<Nvrtc> examine(const DynamicLibrary &library) {
    try {
      return bind(library, arch_, driver_version_);
    } catch (const Error &error) {
      note(error.what());
      return std::nullopt;
    }
  }

  [[nodiscard]] std::string remedy() const {
    return cat(driver_is_cuda_12() ? "Upgrade the driver, or run `pip install -U nvidia-cuda-nvrtc-cu12`"
                                   : "Install a current CUDA toolkit, or run `pip install -U nvidia-cuda-nvrtc`",
               ", or set MOEGEN_NVRTC to the path of a libnvrtc.so for ", arch_.name());
  }

  Arch arch_;
  std::optional<int> driver_version_;
  std::set<std::string> reasons_;
};

// NVRTC asks the system's loader for this library by name, and that does not look beside it.
void load_builtins(const Nvrtc &nvrtc) {
  std::string why;
  for (const fs::path &sibling : list_folder(fs::path(nvrtc.path).parent_path()))
    if (sibling.filename().string().starts_with("libnvrtc-builtins.so." + version_name(nvrtc.version)) &&
        !DynamicLibrary::open(sibling, why))
      fail(ErrorKind::Unavailable, load_failure(why));
}

} // namespace

const Nvrtc &nvrtc_for(Arch arch, std::optional<int> driver_version) {
  static std::mutex mutex;
  // Never destroyed: another thread may be compiling at exit.
  static auto &chosen = *new std::map<std::pair<Arch, std::optional<int>>, Nvrtc>;
  const std::scoped_lock lock(mutex);
  if (const auto found = chosen.find({arch, driver_version}); found != chosen.end())
    return found->second;
  const Nvrtc nvrtc = Search(arch, driver_version).best();
  load_builtins(nvrtc);
  if (nvrtc.target != arch)
    warn_once("target " + arch.name(),
              cat("NVRTC ", version_name(nvrtc.version), " lacks ", arch.name(), ", so kernels are compiled for ",
                  nvrtc.target.name(), ", whose code runs there too"));
  return chosen[{arch, driver_version}] = nvrtc;
}

} // namespace moegen::cuda
