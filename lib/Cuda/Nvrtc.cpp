#include "Cuda/Nvrtc.h"

#include <array>
#include <atomic>
#include <charconv>
#include <dlfcn.h>
#include <memory>

#include "Cuda/Toolkit.h"
#include "Support/DynamicLibrary.h"
#include "Support/Environment.h"
#include "Support/Errors.h"
#include "Support/Files.h"

namespace fs = std::filesystem;

namespace moegen::cuda {
namespace {

using Program = void *;
constexpr int kInvalidOption = 5;

std::atomic<bool> only_cuda_12_runs = false;

struct Output {
  int (*size)(Program, std::size_t *);
  int (*get)(Program, char *);

  [[nodiscard]] std::string of(Program program) const {
    std::size_t count = 0;
    size(program, &count);
    std::string bytes(count, '\0');
    get(program, bytes.data());
    return bytes;
  }
  [[nodiscard]] std::string text_of(Program program) const {
    const std::string text = of(program);
    return text.substr(0, text.find('\0'));
  }
};

struct Nvrtc {
  int (*create)(Program *, const char *, const char *, int, const char *const *, const char *const *);
  int (*destroy)(Program *);
  int (*compile)(Program, int, const char *const *);
  Output log, ptx, cubin;
  int version;
};

std::optional<DynamicLibrary> open_with_builtins(const fs::path &path, std::string &why) {
  auto library = DynamicLibrary::open(path, why);
  // NVRTC asks the system's loader for this one by name, and that does not look beside it.
  if (library)
    for (const fs::path &sibling : list_folder(path.parent_path()))
      if (sibling.filename().string().starts_with("libnvrtc-builtins.so."))
        DynamicLibrary::open(sibling, why);
  return library;
}

DynamicLibrary find_library() {
  constexpr const char *kAdvice = "Install the CUDA toolkit, or run `pip install nvidia-cuda-nvrtc`, or set "
                                  "MOEGEN_NVRTC to the path of libnvrtc.so";
  std::string why;
  if (const auto path = environment("MOEGEN_NVRTC")) {
    if (auto library = open_with_builtins(*path, why))
      return *library;
    fail(ErrorKind::Unavailable, "NVRTC cannot be loaded from MOEGEN_NVRTC (", why, "). ", kAdvice);
  }
  for (const int major : only_cuda_12_runs ? std::array{12, 13} : std::array{13, 12}) {
    const std::string name = cat("libnvrtc.so.", major);
    for (const fs::path &folder : toolkit_folders())
      for (const char *lib : {"lib64", "lib"})
        if (auto library = open_with_builtins(folder / lib / name, why))
          return *library;
    if (auto library = DynamicLibrary::open(name, why))
      return *library;
  }
  fail(ErrorKind::Unavailable, "NVRTC 12 or 13 was not found. ", kAdvice);
}

Nvrtc load() {
  const DynamicLibrary library = find_library();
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
  return api;
}

const Nvrtc &nvrtc() {
  static const Nvrtc api = load();
  return api;
}

// The number before `unit` in ptxas's report.
int reported(std::string_view log, std::string_view unit) {
  const std::size_t end = log.find(unit);
  int number = 0;
  if (end != std::string_view::npos)
    std::from_chars(log.begin() + log.rfind(' ', end - 1) + 1, log.begin() + end, number);
  return number;
}

} // namespace

std::vector<std::string> compile_options(Arch arch) { return {"--gpu-architecture=" + arch.name(), "--std=c++17"}; }

Compiled compile(const std::string &source, Arch arch) {
  const Nvrtc &api = nvrtc();
  const std::vector<std::string> shaping = compile_options(arch);
  std::vector<const char *> options = {"--ptxas-options=-v"};
  for (const std::string &option : shaping)
    options.push_back(option.c_str());
  // Left alone, NVRTC raises the process's stack limit, and its own cache calls cuInit, which breaks forked workers.
  if (api.version >= 12040)
    options.push_back("--modify-stack-limit=false");
  if (api.version >= 12090)
    options.push_back("--no-cache");

  Program program = nullptr;
  if (api.create(&program, source.c_str(), "kernel.cu", 0, nullptr, nullptr) != 0)
    fail(ErrorKind::Internal, "NVRTC cannot create a program");
  const std::unique_ptr<Program, int (*)(Program *)> owner(&program, api.destroy);
  const int status = api.compile(program, static_cast<int>(options.size()), options.data());
  const std::string log = api.log.text_of(program);
  if (status == kInvalidOption)
    fail(ErrorKind::Unavailable, "NVRTC ", version_name(api.version), " cannot compile for ", arch.name(), " (",
         trim(log), "). Check the architecture, or set MOEGEN_NVRTC to a newer NVRTC");
  if (status != 0)
    fail(ErrorKind::Internal, "NVRTC ", version_name(api.version), " cannot compile the kernel:\n", log);
  return {api.cubin.of(program), api.ptx.text_of(program), reported(log, " registers"),
          reported(log, " bytes stack frame")};
}

int nvrtc_version() { return nvrtc().version; }

std::string nvrtc_path() {
  Dl_info info = {};
  return ::dladdr(reinterpret_cast<const void *>(nvrtc().compile), &info) == 0 ? "an unknown path" : info.dli_fname;
}

void require_nvrtc_for(int driver_version) {
  only_cuda_12_runs = driver_version < 13000;
  if (nvrtc_version() / 1000 > driver_version / 1000)
    fail(ErrorKind::Unavailable, "NVRTC ", version_name(nvrtc_version()),
         " is newer than the driver, which supports CUDA ", version_name(driver_version),
         ". Upgrade the driver, or run `pip install nvidia-cuda-nvrtc-cu12`");
}

std::string version_name(int version) { return cat(version / 1000, '.', version % 1000 / 10); }

} // namespace moegen::cuda
