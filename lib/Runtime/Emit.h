// A spec's kernels at some stage of compiling. It needs no GPU.
#pragma once

#include <array>
#include <optional>
#include <string>

#include "Cuda/GpuModel.h"
#include "Kernel/Scheduling.h"

namespace moegen {

inline constexpr std::array kStages = {"mlir", "cuda", "ptx", "cubin", "sass"};

struct EmitOptions {
  std::string stage = "cuda";
  std::optional<std::string> arch = std::nullopt;
  std::int64_t rows = 1;
  std::optional<std::string> schedule = std::nullopt;
  std::optional<std::string> name = std::nullopt;
  bool launcher = false; // adds a host function to the stage "cuda"
};

std::string emit(const Spec &spec, const EmitOptions &options);

// The named architecture, without initialising CUDA. Otherwise the first GPU, or sm_90 if there is none.
cuda::GpuModel target_gpu(const std::optional<std::string> &arch = std::nullopt);
// The one that is named, or else the one that a launch of this many rows would use.
Schedule schedule_for(const Spec &spec, const cuda::GpuModel &gpu, const std::optional<std::string> &name,
                      std::int64_t rows);

} // namespace moegen
