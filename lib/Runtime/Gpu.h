#pragma once

#include "Cache/CubinCache.h"
#include "Cuda/Context.h"
#include "Runtime/Device.h"

namespace moegen {

class Gpu final : public Device {
public:
  explicit Gpu(int ordinal) : context_(ordinal) {}

  [[nodiscard]] const cuda::Context &context() const { return context_; }
  [[nodiscard]] const cuda::GpuModel &model() const { return context_.model(); }

  [[nodiscard]] Target target() const override { return {model().arch}; }

  // From the cache, else from NVRTC. The module is shared and never unloaded, since a graph may hold it.
  [[nodiscard]] std::shared_ptr<const LoadedKernel> load(const Kernel &kernel) const override;
  // From the cache, else from NVRTC. It is not added to the cache.
  [[nodiscard]] Cubin cubin_of(const Kernel &kernel) const;
  // A module of the caller's own, which is unloaded with the result.
  [[nodiscard]] std::shared_ptr<const LoadedKernel> load_privately(const Kernel &kernel, const Cubin &cubin) const;

  [[nodiscard]] std::shared_ptr<void> allocate(std::size_t bytes) const override;
  void copy(void *target, const void *source, std::size_t bytes) const override;

private:
  [[nodiscard]] std::shared_ptr<const LoadedKernel> load_cached(const Kernel &kernel, cuda::Arch arch) const;
  [[nodiscard]] std::shared_ptr<const LoadedKernel> load_anew(const Kernel &kernel) const;
  // The GPU's arch, or an earlier minor version. Throws if nothing can or may be compiled.
  [[nodiscard]] cuda::Arch compile_target(const Kernel &kernel) const;
  [[nodiscard]] Cubin compile(const Kernel &kernel) const;

  cuda::Context context_;
  CubinCache cache_;
};

} // namespace moegen
