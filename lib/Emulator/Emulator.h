#pragma once

#include <functional>
#include <string>
#include <vector>

#include "Emulator/BuildCache.h"
#include "Runtime/Device.h"

namespace moegen {

// Runs generated CUDA on the host: the same source, with host versions of the intrinsics. A launch returns when the
// kernel has finished, and ignores its stream.
class Emulator final : public Device {
public:
  struct Options {
    std::vector<std::string> compiler; // the command and extra flags; default: MOEGEN_HOST_CXX, or one on PATH
    std::function<void()> on_wait;     // called by every thread that reaches a PDL wait
    emulator::BuildCache cache{cache_folder()};
  };
  Emulator() = default;
  explicit Emulator(Options options) : options_(std::move(options)) {}

  [[nodiscard]] std::shared_ptr<const LoadedKernel> load(const Kernel &kernel) const override;
  [[nodiscard]] std::shared_ptr<void> allocate(std::size_t bytes) const override;
  void copy(void *target, const void *source, std::size_t bytes) const override;

private:
  Options options_;
};

} // namespace moegen
