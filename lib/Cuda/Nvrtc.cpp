#include "Cuda/Nvrtc.h"

#include <cerrno>
#include <charconv>
#include <memory>

#include "Support/Errors.h"
#include "Support/Memory.h"

namespace moegen::cuda {
namespace {

using Program = Nvrtc::Program;
constexpr int kOutOfMemory = 1;

void check(int status, const char *doing) {
  if (status == kOutOfMemory)
    throw OutOfMemory(ErrorKind::Unavailable, cat("NVRTC cannot ", doing, ": ", kOutOfHostMemory));
  if (status != 0)
    fail(ErrorKind::Internal, "NVRTC cannot ", doing, ": error ", status);
}

std::string bytes_of(const Nvrtc::Output &output, Program program) {
  std::size_t count = 0;
  check(output.size(program, &count), "give its output");
  std::string bytes(count, '\0');
  check(output.get(program, bytes.data()), "give its output");
  return bytes;
}

std::string text_of(const Nvrtc::Output &output, Program program) {
  const std::string text = bytes_of(output, program);
  return text.substr(0, text.find('\0'));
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

Compiled compile(const std::string &source, Arch arch) { return compile(source, nvrtc_for(arch)); }

Compiled compile(const std::string &source, const Nvrtc &api) {
  std::vector<std::string> shaping = compile_options(api.target);
  // Hopper's own instructions need a target of their own. Source that can use them tests for it.
  if (api.target == Arch{9, 0} && source.find("__CUDA_ARCH_FEAT_SM90_ALL") != std::string::npos)
    shaping.front() += 'a';
  std::vector<const char *> options = {"--ptxas-options=-v"};
  for (const std::string &option : shaping)
    options.push_back(option.c_str());
  // Left alone, NVRTC raises the process's stack limit, and its own cache calls cuInit, which breaks forked workers.
  if (api.version >= 12040)
    options.push_back("--modify-stack-limit=false");
  if (api.version >= 12090)
    options.push_back("--no-cache");

  Program program = nullptr;
  check(api.create(&program, source.c_str(), "kernel.cu", 0, nullptr, nullptr), "create a program");
  const std::unique_ptr<Program, int (*)(Program *)> owner(&program, api.destroy);
  errno = 0;
  const int status = api.compile(program, static_cast<int>(options.size()), options.data());
  const bool allocation_failed = errno == ENOMEM;
  const std::string log = text_of(api.log, program);
  // Its front end and its assembler report this as an error in the program, and the assembler not even in the log.
  if (status == kOutOfMemory || (status != 0 && (allocation_failed || log.find("out of memory") != std::string::npos)))
    check(kOutOfMemory, "compile the kernel");
  if (status != 0)
    fail(ErrorKind::Internal, "NVRTC ", version_name(api.version), " cannot compile the kernel:\n", log);
  return {bytes_of(api.cubin, program), text_of(api.ptx, program), reported(log, " registers"),
          reported(log, " bytes stack frame"), reported(log, " bytes smem")};
}

std::string version_name(int version) { return cat(version / 1000, '.', version % 1000 / 10); }

} // namespace moegen::cuda
