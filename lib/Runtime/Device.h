// Where kernels run: a GPU, or the emulator.
#pragma once

#include <cstddef>
#include <memory>
#include <vector>

#include "Compiler/Kernel.h"
#include "Kernel/Target.h"

namespace moegen {

class LoadedKernel {
public:
  virtual ~LoadedKernel() = default;
  // `parameters` point to the values of Kernel::parameters.
  virtual void launch(unsigned blocks, void **parameters, void *stream) const = 0;
};

class Device {
public:
  virtual ~Device() = default;

  [[nodiscard]] virtual Target target() const { return {}; }

  // Compiles the kernel if need be. Several threads may load at once.
  [[nodiscard]] virtual std::shared_ptr<const LoadedKernel> load(const Kernel &kernel) const = 0;

  // Null for 0 bytes.
  [[nodiscard]] virtual std::shared_ptr<void> allocate(std::size_t bytes) const = 0;
  // In any direction. It starts after all the device's work, and has finished on return.
  virtual void copy(void *target, const void *source, std::size_t bytes) const = 0;
};

} // namespace moegen
