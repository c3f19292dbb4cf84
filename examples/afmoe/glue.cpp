#include "glue.h"

#include <array>
#include <string>

#include <nvrtc.h>

namespace afmoe {
namespace {

constexpr const char *kSource = R"(
using Bf16 = unsigned short;

// In pad and unpad, block (i, e) copies row i of expert e, if it has one.
extern "C" __global__ void pad(Bf16 *padded, const Bf16 *source, const int *gather, const int *offsets, int columns) {
  const int p = offsets[blockIdx.y] + blockIdx.x;
  if (p >= offsets[blockIdx.y + 1])
    return;
  const long from = gather ? gather[p] : p, to = blockIdx.y * gridDim.x + blockIdx.x;
  for (int c = threadIdx.x; c < columns; c += blockDim.x)
    padded[to * columns + c] = source[from * columns + c];
}

extern "C" __global__ void unpad(Bf16 *ragged, const Bf16 *padded, const int *offsets, int columns) {
  const long from = blockIdx.y * gridDim.x + blockIdx.x, to = offsets[blockIdx.y] + blockIdx.x;
  if (to >= offsets[blockIdx.y + 1])
    return;
  for (int c = threadIdx.x; c < columns; c += blockDim.x)
    ragged[to * columns + c] = padded[from * columns + c];
}

// A block searches for one token's rows. That needs no atomics, so the sum has a fixed order.
extern "C" __global__ void combine(float *output, const float *padded, const int *gather, const float *weights,
                                   const int *offsets, int experts, int columns) {
  const long token = blockIdx.x, rows = gridDim.x;
  for (int c = threadIdx.x; c < columns; c += blockDim.x) {
    float sum = 0;
    for (int e = 0; e < experts; ++e)
      for (int p = offsets[e]; p < offsets[e + 1]; ++p)
        if (gather[p] == token)
          sum += weights[p] * padded[(e * rows + p - offsets[e]) * columns + c];
    output[token * columns + c] = sum;
  }
}
)";

void check_nvrtc(nvrtcResult status) {
  if (status != NVRTC_SUCCESS)
    throw std::runtime_error(nvrtcGetErrorString(status));
}

std::vector<char> compile() {
  int major = 0;
  int minor = 0;
  check(cudaDeviceGetAttribute(&major, cudaDevAttrComputeCapabilityMajor, /*device=*/0));
  check(cudaDeviceGetAttribute(&minor, cudaDevAttrComputeCapabilityMinor, /*device=*/0));
  const std::string architecture = "-arch=sm_" + std::to_string(major * 10 + minor);
  const char *option = architecture.c_str();

  nvrtcProgram program = nullptr;
  check_nvrtc(nvrtcCreateProgram(&program, kSource, "glue.cu", 0, nullptr, nullptr));
  check_nvrtc(nvrtcCompileProgram(program, 1, &option));
  std::size_t size = 0;
  check_nvrtc(nvrtcGetCUBINSize(program, &size));
  std::vector<char> cubin(size);
  check_nvrtc(nvrtcGetCUBIN(program, cubin.data()));
  check_nvrtc(nvrtcDestroyProgram(&program));
  return cubin;
}

} // namespace

Glue::Glue(int experts, int rows, const std::int32_t *offsets, cudaStream_t stream)
    : experts_(experts), rows_(rows), offsets_(offsets), stream_(stream) {
  static const std::vector<char> cubin = compile(); // kept, since CUDA may load from it lazily
  cudaLibrary_t library = nullptr;
  check(cudaLibraryLoadData(&library, cubin.data(), nullptr, nullptr, 0, nullptr, nullptr, 0));
  library_.reset(library, cudaLibraryUnload);
}

template <class... Arguments> void Glue::launch(const char *name, dim3 grid, Arguments... arguments) const {
  cudaKernel_t kernel = nullptr;
  check(cudaLibraryGetKernel(&kernel, library_.get(), name));
  std::array pointers = {static_cast<void *>(&arguments)...};
  check(cudaLaunchKernel(kernel, grid, dim3(256), pointers.data(), 0, stream_));
}

void Glue::pad(Bf16 *padded, const Bf16 *source, const std::int32_t *gather, int columns) const {
  launch("pad", dim3(rows_, experts_), padded, source, gather, offsets_, columns);
}

void Glue::unpad(Bf16 *ragged, const Bf16 *padded, int columns) const {
  launch("unpad", dim3(rows_, experts_), ragged, padded, offsets_, columns);
}

void Glue::combine(float *output, const float *padded, const std::int32_t *gather, const float *weights,
                   int columns) const {
  launch("combine", dim3(rows_), output, padded, gather, weights, offsets_, experts_, columns);
}

} // namespace afmoe
