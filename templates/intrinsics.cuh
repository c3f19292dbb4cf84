// Every inline PTX instruction and warp intrinsic. A host build brings its own and defines MOE_HOST_INTRINSICS.
#pragma once

#ifndef MOE_HOST_INTRINSICS
namespace moe {

#define MOE_FN __device__ __forceinline__

MOE_FN unsigned thread_index() { return threadIdx.x; }
MOE_FN unsigned block_index() { return blockIdx.x; }
MOE_FN unsigned block_count() { return gridDim.x; }

// Every thread of the block reaches this.
MOE_FN void sync_block() { __syncthreads(); }

// All 32 lanes of a warp reach each of these.
MOE_FN void sync_warp() { __syncwarp(); }
MOE_FN unsigned ballot(bool vote) { return __ballot_sync(~0U, vote); }
MOE_FN bool any_lane(bool vote) { return __any_sync(~0U, vote); }
MOE_FN unsigned warp_max(unsigned x) { return __reduce_max_sync(~0U, x); }
MOE_FN unsigned warp_sum(unsigned x) { return __reduce_add_sync(~0U, x); }
MOE_FN unsigned shuffle(unsigned x, int lane, int width) { return __shfl_sync(~0U, x, lane, width); }
MOE_FN unsigned shuffle_xor(unsigned x, int mask) { return __shfl_xor_sync(~0U, x, mask); }
MOE_FN unsigned shuffle_up(unsigned x, int distance, int width) { return __shfl_up_sync(~0U, x, distance, width); }

MOE_FN int count_bits(unsigned x) { return __popc(x); }
MOE_FN unsigned highest_bit(unsigned x) {
  unsigned result;
  asm("bfind.u32 %0, %1;" : "=r"(result) : "r"(x));
  return result;
}
// (bits << 1) | sign of x
MOE_FN unsigned shift_in_sign(unsigned bits, float x) { return __funnelshift_l(__float_as_uint(x), bits, 1); }

// Stops the compiler from merging the arithmetic that gave `x` with that which follows.
MOE_FN unsigned keep_apart(unsigned x) {
  asm("" : "+r"(x));
  return x;
}

// Has `x` worked out here, and not where it is used: before the PDL wait, it takes no time.
MOE_FN unsigned ahead(unsigned x) {
  asm volatile("" : "+r"(x));
  return x;
}
MOE_FN long long ahead(long long x) {
  asm volatile("" : "+l"(x));
  return x;
}

MOE_FN unsigned bits_of(float x) { return __float_as_uint(x); }
MOE_FN float float_of(unsigned bits) { return __uint_as_float(bits); }

// The compiler never contracts these, so results do not depend on what surrounds them. A NaN result is positive.
MOE_FN float add(float a, float b) { return __fadd_rn(a, b); }
MOE_FN float sub(float a, float b) { return __fsub_rn(a, b); }
MOE_FN float mul(float a, float b) { return __fmul_rn(a, b); }
MOE_FN float fma(float a, float b, float c) { return __fmaf_rn(a, b, c); }
MOE_FN float abs(float x) { return fabsf(x); }

// max and min skip a NaN. min_nan returns it, so with max it sorts NaN below every number.
MOE_FN float max(float a, float b) { return fmaxf(a, b); }
MOE_FN float min(float a, float b) { return fminf(a, b); }
MOE_FN float min_nan(float a, float b) {
  float result;
  asm("min.NaN.f32 %0, %1, %2;" : "=f"(result) : "f"(a), "f"(b));
  return result;
}
MOE_FN float one_if_greater(float a, float b) {
  float result;
  asm("set.gt.f32.f32 %0, %1, %2;" : "=f"(result) : "f"(a), "f"(b));
  return result;
}

// One special-function instruction each, good to about 2^-22. Denormals count as 0.
MOE_FN float fast_exp2(float x) {
  float result;
  asm("ex2.approx.ftz.f32 %0, %1;" : "=f"(result) : "f"(x));
  return result;
}
MOE_FN float fast_reciprocal(float x) {
  float result;
  asm("rcp.approx.ftz.f32 %0, %1;" : "=f"(result) : "f"(x));
  return result;
}
MOE_FN float fast_sqrt(float x) {
  float result;
  asm("sqrt.approx.ftz.f32 %0, %1;" : "=f"(result) : "f"(x));
  return result;
}
MOE_FN float fast_log2(float x) {
  float result;
  asm("lg2.approx.ftz.f32 %0, %1;" : "=f"(result) : "f"(x));
  return result;
}
// This one takes denormals too.
MOE_FN float fast_log2_of_any(float x) {
  float result;
  asm("lg2.approx.f32 %0, %1;" : "=f"(result) : "f"(x));
  return result;
}

// For any argument, to a few units in the last place.
MOE_FN float div(float a, float b) { return __fdiv_rn(a, b); }
MOE_FN float exp(float x) { return expf(x); }
MOE_FN float log(float x) { return logf(x); }
MOE_FN float log1p(float x) { return log1pf(x); }
MOE_FN float tanh(float x) { return tanhf(x); }
MOE_FN float erf(float x) { return erff(x); }
MOE_FN float pow(float a, float b) { return powf(a, b); }

MOE_FN void atomic_add(int *target, int amount) { atomicAdd(target, amount); }

MOE_FN float widen_f16(unsigned short bits) {
  float result;
  asm("cvt.f32.f16 %0, %1;" : "=f"(result) : "h"(bits));
  return result;
}
MOE_FN unsigned short round_to_f16(float x) {
  unsigned short result;
  asm("cvt.rn.f16.f32 %0, %1;" : "=h"(result) : "f"(x));
  return result;
}
MOE_FN unsigned short round_to_bf16(float x) {
  unsigned short result;
  asm("cvt.rn.bf16.f32 %0, %1;" : "=h"(result) : "f"(x));
  return result;
}

// A whole warp adds a 16 x 16 matrix times a 16 x 8 one to `sums`, in the fragments of PTX's mma.m16n8k16.
MOE_FN void multiply_bf16(float (&sums)[4], const unsigned (&a)[4], const unsigned (&b)[2]) {
  asm("mma.sync.aligned.m16n8k16.row.col.f32.bf16.bf16.f32 {%0,%1,%2,%3}, {%4,%5,%6,%7}, {%8,%9}, {%0,%1,%2,%3};"
      : "+f"(sums[0]), "+f"(sums[1]), "+f"(sums[2]), "+f"(sums[3])
      : "r"(a[0]), "r"(a[1]), "r"(a[2]), "r"(a[3]), "r"(b[0]), "r"(b[1]));
}
MOE_FN void multiply_f16(float (&sums)[4], const unsigned (&a)[4], const unsigned (&b)[2]) {
  asm("mma.sync.aligned.m16n8k16.row.col.f32.f16.f16.f32 {%0,%1,%2,%3}, {%4,%5,%6,%7}, {%8,%9}, {%0,%1,%2,%3};"
      : "+f"(sums[0]), "+f"(sums[1]), "+f"(sums[2]), "+f"(sums[3])
      : "r"(a[0]), "r"(a[1]), "r"(a[2]), "r"(a[3]), "r"(b[0]), "r"(b[1]));
}

// Programmatic dependent launch. Before sm_90, stream order alone does the waiting.
MOE_FN void pdl_trigger() {
#if __CUDA_ARCH__ >= 900
  asm volatile("griddepcontrol.launch_dependents;" ::: "memory");
#endif
}
MOE_FN void pdl_wait() {
#if __CUDA_ARCH__ >= 900
  asm volatile("griddepcontrol.wait;" ::: "memory");
#endif
}

} // namespace moe
#endif
