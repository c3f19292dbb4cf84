#include "Compiler/HostLauncher.h"

#include <algorithm>

#include "Compiler/CudaSource.h"
#include "Spec/Arguments.h"

namespace moegen {
namespace {

std::string size_checks(const Launch &launch, const Kernel &kernel) {
  const auto takes = [&](std::string_view name) { return std::ranges::count(kernel.parameters, name) > 0; };
  // Success with no launch would leave a sort's totals as they were.
  const bool needs_rows = sort_of(launch.spec) && kernel.grid.fewest_blocks == 0;
  std::vector<std::string> faults = {cat("rows < ", needs_rows ? 1 : 0, " || rows > ", most_rows(launch))};
  for (const Argument &argument : arguments_of(launch.spec)) {
    const std::string_view name = argument.name;
    if (argument.stride && argument.inner && takes(argument.stride->name))
      faults.push_back(cat("rows > 0 && ", argument.stride->name, " < ", argument.inner->factor));
    if (argument.role == Role::Indices && takes(name))
      faults.push_back(cat("rows > 0 && ", name, ".element_bytes != 4 && ", name, ".element_bytes != 8"));
    if ((name == "table_rows" || name == "replica_width" || name == "load_size") && takes(name))
      faults.push_back(cat("rows > 0 && ", name, " < 1"));
  }
  if (takes("block_size")) {
    faults.push_back(cat("block_size < 1 || block_size > ", kLargestSortBlock));
    faults.push_back("sorted_length > 0x7fffffff || sorted_length < " +
                     least_sorted_length(sort_of(launch.spec).value()));
  }
  std::string text;
  for (const std::string &fault : faults)
    text += cat("  if (", fault, ")\n    return cudaErrorInvalidValue;\n");
  return text;
}

// Host code that starts a launch's configuration.
std::string grid_code(const Grid &grid) {
  std::string text = cat("  long long blocks = (rows * ", grid.items_per_row, " + ", grid.items_per_block - 1, ") / ",
                         grid.items_per_block, ";\n");
  if (grid.most_blocks != Grid().most_blocks)
    text += cat("  if (blocks > ", grid.most_blocks, ")\n    blocks = ", grid.most_blocks, ";\n");
  text += grid.fewest_blocks > 0
              ? cat("  if (blocks < ", grid.fewest_blocks, ")\n    blocks = ", grid.fewest_blocks, ";\n")
              : "  if (blocks == 0)\n    return cudaSuccess;\n";
  return cat(text, "  cudaLaunchConfig_t config = {};\n  config.gridDim = static_cast<unsigned>(blocks",
             grid.copies == 1 ? "" : cat(" * ", grid.copies),
             grid.extra_blocks == 0 ? "" : cat(" + ", grid.extra_blocks), ");\n");
}

} // namespace

// It calls the kernel `::name`, since a parameter or a variable here may have the same name.
std::string host_launcher(const Launch &launch, const Kernel &kernel) {
  const std::size_t first = kernel.source.rfind(cat(" void ", kernel.name, '(')) + kernel.name.size() + 7;
  const std::string parameters = kernel.source.substr(first, kernel.source.find(") {", first) - first);
  std::string text =
      cat("\n#include <cuda_runtime.h>\n\n",
          wrapped_list(cat("cudaError_t launch_", kernel.name, '('), parameters + ", cudaStream_t stream) {"), '\n',
          size_checks(launch, kernel), grid_code(kernel.grid), "  config.blockDim = ", kernel.threads,
          ";\n  config.stream = stream;\n");
  if (kernel.waits)
    text += cat("\n  // Only code that was compiled for sm_90 or later has the wait, whatever GPU it runs on.\n",
                "  cudaFuncAttributes compiled = {};\n",
                "  if (const cudaError_t status = cudaFuncGetAttributes(&compiled, ::", kernel.name, "))\n",
                "    return status;\n  cudaLaunchAttribute pdl = {};\n",
                "  pdl.id = cudaLaunchAttributeProgrammaticStreamSerialization;\n",
                "  pdl.val.programmaticStreamSerializationAllowed = 1;\n  config.attrs = &pdl;\n",
                "  config.numAttrs = compiled.ptxVersion >= 90 ? 1 : 0;\n");
  return cat(text,
             wrapped_list("  return cudaLaunchKernelEx(",
                          cat("&config, ::", kernel.name, ", ", join(kernel.parameters, ", "), ");")),
             "\n}\n");
}

} // namespace moegen
