// The experts' matrix products, by cuBLAS.
#ifndef MOEGEN_EXAMPLES_AFMOE_GEMM_H
#define MOEGEN_EXAMPLES_AFMOE_GEMM_H

#include <cstdint>

#include <cublas_v2.h>

#include "device.h"
#include "model.h"

namespace afmoe {

inline void check(cublasStatus_t status) {
  if (status != CUBLAS_STATUS_SUCCESS)
    throw std::runtime_error(cublasGetStatusString(status));
}

class ExpertGemm {
public:
  // Each of `experts` has `rows` rows, and weights that start `weights_stride` elements after the previous one's.
  ExpertGemm(int experts, int rows, std::int64_t weights_stride, cudaStream_t stream)
      : experts_(experts), rows_(rows), weights_stride_(weights_stride) {
    cublasHandle_t handle = nullptr;
    check(cublasCreate(&handle));
    handle_.reset(handle, cublasDestroy);
    check(cublasSetMathMode(handle, CUBLAS_MATH_DISALLOW_REDUCED_PRECISION_REDUCTION));
    check(cublasSetStream(handle, stream));
    // Without one, cuBLAS would allocate inside the graph. It comes last, since setting the stream resets it.
    check(cublasSetWorkspace(handle, workspace_.get(), workspace_.size()));
  }

  // For each expert, y [rows, outputs] is x [rows, inputs] times the transpose of w [outputs, inputs].
  template <class Output> void launch(Output *y, const Bf16 *x, const Bf16 *w, int outputs, int inputs) const {
    const float one = 1;
    const float zero = 0;
    const cudaDataType y_type = std::is_same_v<Output, float> ? CUDA_R_32F : CUDA_R_16BF;
    // cuBLAS is column-major, so it sees every matrix transposed, and is asked for y' = (w')' x'.
    check(cublasGemmStridedBatchedEx(handle_.get(), CUBLAS_OP_T, CUBLAS_OP_N, outputs, rows_, inputs, &one, //
                                     w, CUDA_R_16BF, inputs, weights_stride_,                               //
                                     x, CUDA_R_16BF, inputs, std::int64_t{rows_} * inputs, &zero,           //
                                     y, y_type, outputs, std::int64_t{rows_} * outputs,                     //
                                     experts_, CUBLAS_COMPUTE_32F, CUBLAS_GEMM_DEFAULT));
  }

private:
  int experts_;
  int rows_;
  std::int64_t weights_stride_;
  DeviceArray<std::byte> workspace_{std::size_t{32} << 20};
  Owned<cublasHandle_t> handle_;
};

} // namespace afmoe

#endif
