// A stand-in for NVRTC 13.0. Its "cubin" is text: the target, and the source.
#include <span>

#include "StandIn.h"

namespace moegen::stand_in {
namespace {

int size_of(const std::string &text, std::size_t *size) {
  *size = text.size() + 1;
  return 0;
}

int copy(const std::string &text, char *place) {
  place[text.copy(place, text.size())] = '\0';
  return 0;
}

} // namespace

Count &compiles() {
  static Count count;
  return count;
}

// NOLINTBEGIN(readability-identifier-naming, misc-use-internal-linkage): the names are NVIDIA's.
#pragma GCC visibility push(default)
extern "C" {

int nvrtcVersion(int *major, int *minor) {
  *major = 13;
  *minor = 0;
  return 0;
}

int nvrtcCreateProgram(std::string **program, const char *source, const char * /*name*/, int /*header_count*/,
                       const char *const * /*headers*/, const char *const * /*header_names*/) {
  *program = new std::string(source);
  return 0;
}

int nvrtcDestroyProgram(std::string **program) {
  delete *program;
  return 0;
}

int nvrtcCompileProgram(std::string *program, int count, const char *const *options) {
  compiles().add(1);
  for (const std::string option : std::span(options, count))
    if (option.starts_with("--gpu-architecture="))
      program->insert(0, "cubin " + option.substr(option.find('=') + 1) + '\n');
  return 0;
}

int nvrtcGetProgramLogSize(std::string * /*program*/, std::size_t *size) { return size_of("", size); }
int nvrtcGetProgramLog(std::string * /*program*/, char *log) { return copy("", log); }
int nvrtcGetPTXSize(std::string * /*program*/, std::size_t *size) { return size_of("PTX", size); }
int nvrtcGetPTX(std::string * /*program*/, char *ptx) { return copy("PTX", ptx); }
int nvrtcGetCUBINSize(std::string *program, std::size_t *size) { return size_of(*program, size); }
int nvrtcGetCUBIN(std::string *program, char *cubin) { return copy(*program, cubin); }

} // extern "C"
#pragma GCC visibility pop
// NOLINTEND(readability-identifier-naming, misc-use-internal-linkage)

} // namespace moegen::stand_in
