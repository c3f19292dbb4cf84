// libFuzzer's way in. MOEGEN_FUZZ_TARGET names the target.
#include <cstdint>
#include <cstdio>
#include <cstdlib>

#include "Fuzz/Targets.h"
#include "Support/Environment.h"

namespace moegen::test {
namespace {

FuzzTarget chosen_target() {
  const auto found = fuzz_targets().find(environment("MOEGEN_FUZZ_TARGET").value_or(""));
  if (found != fuzz_targets().end())
    return found->second;
  std::string names;
  for (const auto &target : fuzz_targets())
    names += ' ' + target.first;
  std::fprintf(stderr, "set MOEGEN_FUZZ_TARGET to one of:%s\n", names.c_str());
  std::_Exit(2);
}

} // namespace
} // namespace moegen::test

// NOLINTNEXTLINE(readability-identifier-naming): libFuzzer names it.
extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t *data, std::size_t size) {
  static const moegen::test::FuzzTarget target = moegen::test::chosen_target();
  target({reinterpret_cast<const char *>(data), size});
  return 0;
}
