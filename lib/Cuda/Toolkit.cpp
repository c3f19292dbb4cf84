#include "Cuda/Toolkit.h"

#include <dlfcn.h>

#include "Support/Environment.h"
#include "Support/Errors.h"
#include "Support/Files.h"
#include "Support/Process.h"

namespace fs = std::filesystem;

namespace moegen::cuda {
namespace {

// Of the library or program that this code is part of.
fs::path own_folder() {
  Dl_info info = {};
  std::error_code failure;
  ::dladdr(reinterpret_cast<const void *>(&toolkit_folders), &info);
  const std::string_view name = info.dli_fname == nullptr ? "" : info.dli_fname;
  return fs::canonical(name.find(".so") == std::string_view::npos ? "/proc/self/exe" : name, failure).parent_path();
}

// Installation prefixes, such as a virtual environment or /usr.
std::vector<fs::path> prefixes() {
  std::vector<fs::path> all = {own_folder().parent_path() / "venv", own_folder().parent_path()};
  for (const char *variable : {"VIRTUAL_ENV", "CONDA_PREFIX"})
    if (const auto prefix = environment(variable))
      all.emplace_back(*prefix);
  for (const fs::path &folder : search_path())
    all.push_back(folder.parent_path());
  if (const auto home = environment("HOME"))
    all.push_back(fs::path(*home) / ".local");
  return all;
}

} // namespace

std::vector<fs::path> toolkit_folders() {
  std::vector<fs::path> folders;
  for (const char *variable : {"CUDA_HOME", "CUDA_PATH"})
    if (const auto folder = environment(variable))
      folders.emplace_back(*folder);
  folders.emplace_back("/usr/local/cuda");

  const auto add_wheels = [&](const fs::path &packages) {
    for (const char *wheel : {"nvidia/cu13", "nvidia/cuda_nvrtc"})
      folders.push_back(packages / wheel);
  };
  add_wheels(own_folder().parent_path());
  for (const fs::path &prefix : prefixes()) {
    folders.push_back(prefix);
    for (const fs::path &python : list_folder(prefix / "lib"))
      if (python.filename().string().starts_with("python3"))
        for (const char *packages : {"site-packages", "dist-packages"})
          add_wheels(python / packages);
  }
  return folders;
}

std::string disassemble(std::string_view cubin) {
  std::vector<fs::path> folders = toolkit_folders();
  for (fs::path &folder : folders)
    folder /= "bin";
  const auto program = find_program("nvdisasm", folders);
  if (!program)
    fail(ErrorKind::Unavailable,
         "nvdisasm was not found. Put the CUDA toolkit's on PATH, or run: pip install nvidia-cuda-nvdisasm");
  const TemporaryFolder folder;
  write_file(folder / "kernel.cubin", cubin);
  const ProcessResult result = run_process({*program, "--print-code", folder / "kernel.cubin"});
  if (result.status != 0)
    fail(ErrorKind::Unavailable, program->string(), " failed: ", trim(result.errors));
  return result.output;
}

} // namespace moegen::cuda
