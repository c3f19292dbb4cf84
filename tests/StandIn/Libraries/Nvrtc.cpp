// A stand-in for NVRTC 13.0. Its "cubin" is text: the target, and the source.
#include <algorithm>
#include <cstdlib>
#include <iterator>
#include <span>
#include <sstream>
#include <vector>

#include "StandIn.h"

namespace moegen::stand_in {
namespace {

enum Result : std::uint8_t { OutOfMemory = 1, InvalidOption = 5 };

std::vector<int> archs() {
  const char *given = std::getenv("STAND_IN_NVRTC_ARCHS");
  std::istringstream numbers(given == nullptr ? "80 86 89 90 100" : given);
  return {std::istream_iterator<int>(numbers), {}};
}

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

int nvrtcGetNumSupportedArchs(int *count) {
  *count = static_cast<int>(archs().size());
  return 0;
}

int nvrtcGetSupportedArchs(int *numbers) {
  std::ranges::copy(archs(), numbers);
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
  if (std::getenv("STAND_IN_NVRTC_IS_FULL") != nullptr)
    return OutOfMemory;
  for (const std::string option : std::span(options, count)) {
    if (!option.starts_with("--gpu-architecture=sm_"))
      continue;
    const std::string number = option.substr(option.find('_') + 1);
    if (std::ranges::count(archs(), std::stoi(number)) == 0)
      return InvalidOption;
    program->insert(0, "cubin sm_" + number + '\n');
  }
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
