#include "Compiler/Emit/HostLauncher.h"

#include <algorithm>

#include "Compiler/Emit/Banner.h"
#include "Compiler/Emit/Wrapping.h"
#include "Cuda/Spreading.h"
#include "Support/Text.h"
#include "llvm/Support/FormatVariadic.h"

namespace moegen {
namespace {

// It calls the kernel `::name`, since a parameter or a variable here may have the same name.
constexpr const char *kLauncher = R"(
#include <algorithm>
#include <cuda_runtime.h>

{0}
{1}  if (rows == 0)
    return cudaSuccess;
  cudaLaunchAttribute attributes[2] = {{};
  cudaLaunchConfig_t config = {{};
  config.gridDim = static_cast<unsigned>({2});
  config.blockDim = {3};
  config.stream = stream;
  config.attrs = attributes;
{4}{5}
}
)";

constexpr const char *kSharedMemory = R"(  config.dynamicSmemBytes = {1};
  if (const cudaError_t status = cudaFuncSetAttribute(::{0}, cudaFuncAttributeMaxDynamicSharedMemorySize, {1}))
    return status;
)";

constexpr const char *kCluster = R"(  attributes[config.numAttrs].id = cudaLaunchAttributeClusterDimension;
  attributes[config.numAttrs++].val.clusterDim = {{{0}, 1, 1};
)";

constexpr const char *kPdl = R"(
  // Only code that was compiled for sm_90 or later has the wait, whatever GPU it runs on.
  cudaFuncAttributes compiled = {{};
  if (const cudaError_t status = cudaFuncGetAttributes(&compiled, ::{0}))
    return status;
  attributes[config.numAttrs].id = cudaLaunchAttributeProgrammaticStreamSerialization;
  attributes[config.numAttrs].val.programmaticStreamSerializationAllowed = 1;
  config.numAttrs += compiled.ptxVersion >= 90 ? 1 : 0;
)";

// As cuda::Spreading does it.
constexpr const char *kSpreading = R"(
  // Blocks that start early would pile onto the first multiprocessors to be free. Unused shared memory spreads them.
  if (compiled.ptxVersion >= 90) {{
    int device = 0, count = 0, capacity = 0, reserved = 0;
    cudaError_t status = cudaGetDevice(&device);
    status = status ? status : cudaDeviceGetAttribute(&count, cudaDevAttrMultiProcessorCount, device);
    status = status ? status : cudaDeviceGetAttribute(&capacity, cudaDevAttrMaxSharedMemoryPerMultiprocessor, device);
    status = status ? status : cudaDeviceGetAttribute(&reserved, cudaDevAttrReservedSharedMemoryPerBlock, device);
    const auto padding = [&](long long share) {{
      const int taken = reserved + static_cast<int>(compiled.sharedSizeBytes);
      return std::max(static_cast<int>(capacity / (share + 1) / {4} + 1) * {4} - taken, 0);
    };
    status = status ? status : cudaFuncSetAttribute(::{0}, cudaFuncAttributeMaxDynamicSharedMemorySize, padding(1));
    if (status)
      return status;
    const long long blocks = config.gridDim.x, share = (blocks + count - 1) / count;
    if (blocks * {1} > {2} * count && share * {1} <= {3}) {{
      config.gridDim = static_cast<unsigned>(share * count / {5} * {5});
      config.dynamicSmemBytes = static_cast<unsigned>(padding(share));
    }
  }
)";

std::string size_checks(const Launch &launch, const Kernel &kernel) {
  const Signature signature = launch.spec->signature();
  // Success with no launch would leave the totals as they were.
  const bool needs_rows = std::ranges::any_of(signature.arguments(), &Argument::is_total);
  std::vector<std::string> faults = {cat("rows < ", needs_rows ? 1 : 0, " || rows > ", most_rows(launch))};
  for (const Argument &argument : signature.arguments().subspan(1)) {
    const std::string_view name = argument.name;
    if (std::ranges::count(kernel.parameters, name) == 0)
      continue;
    if (argument.role == Role::Indices)
      faults.push_back(cat("rows > 0 && ", name, ".element_bytes != 4 && ", name, ".element_bytes != 8"));
    if (argument.has_range())
      faults.push_back(cat("rows > 0 && ", name, " < ", argument.least.code()));
    if (argument.has_range() && argument.role != Role::Stride)
      faults.push_back(cat(name, " > ", argument.most.code()));
  }
  std::string text;
  for (const std::string &fault : faults)
    text += cat("  if (", fault, ")\n    return cudaErrorInvalidValue;\n");
  return text;
}

} // namespace

std::string host_launcher(const Launch &launch, const Kernel &kernel) {
  std::string parameters;
  for (std::size_t i = 0; i < kernel.parameters.size(); ++i)
    parameters += cat(kernel.parameter_types[i], ' ', kernel.parameters[i], ", ");
  std::string options;
  if (kernel.shared_bytes > 0)
    options += llvm::formatv(kSharedMemory, kernel.name, kernel.shared_bytes);
  if (kernel.cluster_blocks > 1)
    options += llvm::formatv(kCluster, kernel.cluster_blocks);
  if (kernel.waits)
    options += llvm::formatv(kPdl, kernel.name);
  if (kernel.waits && kernel.spreads && kernel.shared_bytes == 0)
    options += llvm::formatv(kSpreading, kernel.name, kernel.threads, cuda::Spreading::kFewestThreads,
                             cuda::Spreading::kMostThreads, cuda::Spreading::kGrain, kernel.cluster_blocks);
  return llvm::formatv(
      kLauncher, wrapped_list(cat("cudaError_t launch_", kernel.name, '('), parameters + "cudaStream_t stream) {"),
      size_checks(launch, kernel), launch.blocks.code(), kernel.threads, options,
      wrapped_list("  return cudaLaunchKernelEx(",
                   cat("&config, ::", kernel.name, ", ", join(kernel.parameters, ", "), ");")));
}

} // namespace moegen
