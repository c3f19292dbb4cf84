#include "Runtime/Gpu.h"

#include <map>
#include <mutex>

#include "Cuda/Nvrtc.h"
#include "Support/Environment.h"
#include "Support/Errors.h"
#include "Support/Log.h"
#include "Support/Memory.h"

namespace moegen {
namespace {

using cuda::check;
using cuda::driver;

class GpuKernel final : public LoadedKernel {
public:
  GpuKernel(cuda::Context context, const Kernel &kernel, const Cubin &cubin)
      // The attribute goes by what was compiled: code with no wait must not be allowed to start early.
      : context_(std::move(context)), usual_{.threads = static_cast<unsigned>(kernel.threads),
                                             .shared_bytes = static_cast<unsigned>(kernel.shared_bytes),
                                             .cluster_blocks = kernel.cluster_blocks,
                                             .pdl = kernel.waits && cubin.arch.has_pdl()} {
    const cuda::ContextScope scope(context_);
    cuda::Handle module = nullptr;
    check(driver().load_module(&module, cubin.image.data()), "load the kernel");
    module_ = context_.own(module, driver().unload_module);
    // Under lazy loading, this is what puts the code on the device.
    check(driver().module_function(&usual_.function, module, kernel.name.c_str()), "find the kernel in its module");
    if (kernel.spreads && usual_.pdl)
      spreading_ = context_.spreading(usual_.function);
    if (const int most = std::max(kernel.shared_bytes, spreading_ ? spreading_->padding_for_share(1) : 0); most > 0)
      check(driver().set_function_attribute(usual_.function, cuda::kFunctionMostDynamicSharedBytes, most),
            "allow the kernel its shared memory");
  }

  void launch(unsigned blocks, void **parameters, void *stream) const override {
    cuda::Context::Launch launch = usual_;
    launch.blocks = blocks;
    if (const int share = spreading_ ? spreading_->share(blocks, launch.threads) : 0; spreading_ && share > 0) {
      launch.blocks = share * spreading_->multiprocessors / launch.cluster_blocks * launch.cluster_blocks;
      launch.shared_bytes = std::max<unsigned>(launch.shared_bytes, spreading_->padding_for_share(share));
    }
    context_.launch(launch, parameters, stream);
  }

private:
  cuda::Context context_;
  cuda::Context::Launch usual_;
  std::optional<cuda::Spreading> spreading_;
  cuda::Owned module_;
};

// The kernels of every context, for the life of the process.
class Registry {
public:
  using Key = std::pair<cuda::Handle, std::string>;

  static Registry &instance() {
    static auto *const registry = new Registry; // never destroyed: at exit, the driver may go first
    return *registry;
  }

  std::shared_ptr<const LoadedKernel> find(const Key &key) {
    const std::scoped_lock lock(mutex_);
    const auto found = kernels_.find(key);
    return found == kernels_.end() ? nullptr : found->second;
  }

  // Of two threads that load one kernel, the first one's is kept.
  std::shared_ptr<const LoadedKernel> keep(const Key &key, const std::shared_ptr<const LoadedKernel> &kernel) {
    const std::scoped_lock lock(mutex_);
    return kernels_.try_emplace(key, kernel).first->second;
  }

private:
  std::mutex mutex_;
  std::map<Key, std::shared_ptr<const LoadedKernel>> kernels_;
};

} // namespace

std::shared_ptr<const LoadedKernel> Gpu::load(const Kernel &kernel) const {
  const Registry::Key key = {context_.handle(), cubin_key(kernel, model().arch)};
  if (auto loaded = Registry::instance().find(key))
    return loaded;
  const auto cached = load_cached(kernel, model().arch);
  return Registry::instance().keep(key, cached ? cached : load_anew(kernel));
}

std::shared_ptr<const LoadedKernel> Gpu::load_privately(const Kernel &kernel, const Cubin &cubin) const {
  return std::make_shared<GpuKernel>(context_, kernel, cubin);
}

std::shared_ptr<const LoadedKernel> Gpu::load_cached(const Kernel &kernel, cuda::Arch arch) const {
  const std::optional<Cubin> cubin = cache_.find(cubin_key(kernel, arch));
  try {
    return cubin ? load_privately(kernel, *cubin) : nullptr;
  } catch (const OutOfMemory &) {
    throw;
  } catch (const Error &error) {
    // An entry that this driver refuses is a miss.
    log_line("skipping the cache's ", kernel.name, ": ", error.what());
    return nullptr;
  }
}

cuda::Arch Gpu::compile_target(const Kernel &kernel) const {
  if (environment_switch("MOEGEN_CACHE_ONLY", false))
    fail(ErrorKind::Unavailable, kernel.name, " for ", model().arch.name(), " is not in the cache at ",
         cache_folder().value_or("(none)").string(), ", and MOEGEN_CACHE_ONLY is on. ",
         "Run this once with it off, or fill the cache with the tool's `moe-gen compile`");
  return cuda::nvrtc_for(model().arch, cuda::driver_version()).target;
}

Cubin Gpu::compile(const Kernel &kernel) const { return compile_cubin(kernel, model().arch, cuda::driver_version()); }

Cubin Gpu::cubin_of(const Kernel &kernel) const {
  std::optional<Cubin> cached = cache_.find(cubin_key(kernel, model().arch));
  if (const cuda::Arch target = cached ? model().arch : compile_target(kernel); target != model().arch)
    cached = cache_.find(cubin_key(kernel, target));
  return cached ? *std::move(cached) : compile(kernel);
}

std::shared_ptr<const LoadedKernel> Gpu::load_anew(const Kernel &kernel) const {
  try {
    // An earlier minor version's code has that version's key, so that an NVRTC that has this GPU's does not find it.
    if (const cuda::Arch target = compile_target(kernel); target != model().arch)
      if (auto loaded = load_cached(kernel, target))
        return loaded;
    const Cubin cubin = compile(kernel);
    auto loaded = load_privately(kernel, cubin);
    cache_.store(cubin);
    return loaded;
  } catch (const Error &error) {
    // With no way to compile, the code of an earlier minor version will do.
    for (int minor = model().arch.minor - 1; error.kind() == ErrorKind::Unavailable && minor >= 0; --minor)
      if (auto loaded = load_cached(kernel, {model().arch.major, minor}))
        return loaded;
    throw;
  }
}

std::shared_ptr<void> Gpu::allocate(std::size_t bytes) const {
  if (bytes == 0)
    return nullptr;
  const cuda::ContextScope scope(context_);
  cuda::DevicePointer memory = nullptr;
  check(driver().allocate(&memory, bytes), "allocate GPU memory");
  return context_.own(memory, driver().free);
}

void Gpu::copy(void *target, const void *source, std::size_t bytes) const {
  const cuda::ContextScope scope(context_);
  check(driver().synchronize_context(), "finish the GPU's work");
  if (bytes > 0)
    check(driver().copy(target, source, bytes), "copy to or from the GPU");
  check(driver().synchronize_context(), "finish a copy");
}

} // namespace moegen
