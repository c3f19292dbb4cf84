#pragma once

#include "Emulator/Emulator.h"

namespace moegen::test {

// An emulator on which a kernel's stray access or undefined behaviour ends the test. Its builds are kept in the build
// folder, for every test and every run to share.
inline Emulator sanitized_emulator(std::function<void()> on_wait = {}) {
  return Emulator({.compiler = {MOEGEN_TEST_CXX, MOEGEN_TEST_SANITIZERS, "-fno-sanitize-recover=all"},
                   .on_wait = std::move(on_wait),
                   .cache = emulator::BuildCache(MOEGEN_TEST_CACHE)});
}

} // namespace moegen::test
