/* Routes a few tokens as DeepSeek-V3 does, through the C ABI. */
#include <math.h>
#include <stdio.h>
#include <stdlib.h>

#include <cuda_runtime_api.h>

#include "moegen/c_api.h"

enum { Rows = 4, Experts = 256, TopK = 8 };

struct Batch {
  float logits[Rows * Experts];
  float bias[Experts];
  float weights[Rows * TopK];
  int32_t ids[Rows * TopK];
};

static void stop(const char *message) {
  fprintf(stderr, "%s\n", message);
  exit(1);
}

static void check(moegen_status status) {
  if (status != MOEGEN_OK)
    stop(moegen_last_error());
}

static void check_cuda(cudaError_t status) {
  if (status != cudaSuccess)
    stop(cudaGetErrorString(status));
}

int main(void) {
  /* Once: this compiles the kernels for every row count, or finds them in the cache. */
  moegen_spec *spec = NULL;
  moegen_router *router = NULL;
  check(moegen_spec_from_model("deepseek-v3", &spec));
  check(moegen_router_prepare(spec, /*device=*/0, /*options=*/NULL, &router));
  moegen_spec_destroy(spec);

  /* Managed memory keeps the example short. Any device memory will do. */
  struct Batch *batch = NULL;
  check_cuda(cudaMallocManaged((void **)&batch, sizeof(*batch), cudaMemAttachGlobal));
  for (int i = 0; i < Rows * Experts; ++i)
    batch->logits[i] = 3 * sinf((float)i);
  for (int i = 0; i < Experts; ++i)
    batch->bias[i] = 0;

  /* For each batch: this only enqueues a kernel, so it can be captured in a graph. */
  cudaStream_t stream = NULL;
  check_cuda(cudaStreamCreate(&stream));
  const moegen_route_args args = {.struct_size = sizeof(args),
                                  .rows = Rows,
                                  .logits = batch->logits,
                                  .weights = batch->weights,
                                  .ids = batch->ids,
                                  .bias = batch->bias};
  check(moegen_router_launch(router, &args, stream));
  check_cuda(cudaStreamSynchronize(stream));

  for (int column = 0; column < TopK; ++column)
    printf("row 0: expert %3d, weight %.4f\n", batch->ids[column], batch->weights[column]);

  check_cuda(cudaStreamDestroy(stream));
  check_cuda(cudaFree(batch));
  moegen_router_destroy(router);
  return 0;
}
