// Hopper's instructions for four warps at once, which need the target sm_90a. All four warps reach each of them.
#pragma once

#include "core/intrinsics/copy.cuh"

#ifndef MOE_HOST_INTRINSICS
namespace moe {

#ifdef __CUDA_ARCH_FEAT_SM90_ALL
[[maybe_unused]] constexpr bool kHasWarpgroups = true;
#else
[[maybe_unused]] constexpr bool kHasWarpgroups = false;
#endif

// Gives registers up to the block's other warpgroups, or waits to take some from them.
template <int Count> MOE_FN void lower_registers() { asm volatile("setmaxnreg.dec.sync.aligned.u32 %0;" ::"n"(Count)); }
template <int Count> MOE_FN void raise_registers() { asm volatile("setmaxnreg.inc.sync.aligned.u32 %0;" ::"n"(Count)); }

// Lets products read what this thread has stored in shared memory. Copies need no such fence, and it is slow.
MOE_FN void admit_shared_writes() { asm volatile("fence.proxy.async.shared::cta;" ::: "memory"); }

// Products run in the background from their beginning to their end, and nothing else may touch their sums meanwhile.
template <int Count> MOE_FN void begin_products(float (&sums)[Count]) {
#pragma unroll
  for (float &sum : sums)
    asm volatile("" : "+f"(sum)::"memory");
  asm volatile("wgmma.fence.sync.aligned;" ::: "memory");
}
MOE_FN void commit_products() { asm volatile("wgmma.commit_group.sync.aligned;" ::: "memory"); }
// Waits for all but the last `Later` commits.
template <int Later, int Count> MOE_FN void end_products(float (&sums)[Count]) {
  asm volatile("wgmma.wait_group.sync.aligned %0;" ::"n"(Later) : "memory");
#pragma unroll
  for (float &sum : sums)
    asm volatile("" : "+f"(sum)::"memory");
}

// PTX's descriptor of a matrix with rows of 128 bytes, swizzled, and 1024 bytes from each eight rows to the next.
// Outside a cluster, an address has no high bits to mask.
MOE_FN unsigned long long describe_matrix(const void *start, int step) {
  return 0x4000004000000000ULL | (shared_address(start) / 16 + 2 * step);
}

// clang-format off
#define MOE_SUMS8(i) "+f"(sums[i]), "+f"(sums[i + 1]), "+f"(sums[i + 2]), "+f"(sums[i + 3]), \
                     "+f"(sums[i + 4]), "+f"(sums[i + 5]), "+f"(sums[i + 6]), "+f"(sums[i + 7])
#define MOE_SUMS32(i) MOE_SUMS8(i), MOE_SUMS8(i + 8), MOE_SUMS8(i + 16), MOE_SUMS8(i + 24)
#define MOE_PLACES8 "%0,%1,%2,%3,%4,%5,%6,%7"
#define MOE_PLACES16 MOE_PLACES8 ",%8,%9,%10,%11,%12,%13,%14,%15"
#define MOE_PLACES32 MOE_PLACES16 ",%16,%17,%18,%19,%20,%21,%22,%23,%24,%25,%26,%27,%28,%29,%30,%31"
#define MOE_PLACES64 MOE_PLACES32 ",%32,%33,%34,%35,%36,%37,%38,%39,%40,%41,%42,%43,%44,%45,%46,%47" \
                                  ",%48,%49,%50,%51,%52,%53,%54,%55,%56,%57,%58,%59,%60,%61,%62,%63"
#define MOE_PRODUCT(type, columns, places, inputs, ...) \
  asm volatile("wgmma.mma_async.sync.aligned.m64n" #columns "k16.f32." #type "." #type " {" places "}, " inputs \
               ", 1, 1, 0, 0;" : __VA_ARGS__ : "l"(first), "l"(second), "n"(Adds ? 1 : 0))
#define MOE_ANY_PRODUCT(type) \
  if constexpr (Count == 8) MOE_PRODUCT(type, 16, MOE_PLACES8, "%8, %9, %10", MOE_SUMS8(0)); \
  if constexpr (Count == 16) MOE_PRODUCT(type, 32, MOE_PLACES16, "%16, %17, %18", MOE_SUMS8(0), MOE_SUMS8(8)); \
  if constexpr (Count == 32) MOE_PRODUCT(type, 64, MOE_PLACES32, "%32, %33, %34", MOE_SUMS32(0)); \
  if constexpr (Count == 64) MOE_PRODUCT(type, 128, MOE_PLACES64, "%64, %65, %66", MOE_SUMS32(0), MOE_SUMS32(32))
#define MOE_HELD_PRODUCT(columns, places, inputs, ...) \
  asm volatile("wgmma.mma_async.sync.aligned.m64n" #columns "k16.f32.bf16.bf16 {" places "}, " inputs ", 1, 1, 0;" \
               : __VA_ARGS__ : "r"(a[0]), "r"(a[1]), "r"(a[2]), "r"(a[3]), "l"(second), "n"(Adds ? 1 : 0))
// clang-format on

// Multiplies 64 rows of `a` by 2 * Count rows of `b`, over the 16 columns from `step` * 16 on. Each warp has 16 of the
// former, in a fragment of mma.m16n8k16 for every 8 of the latter. Both start at a multiple of 1024 bytes.
template <bool IsF16, bool Adds, int Count>
MOE_FN void start_product(float (&sums)[Count], const void *a, const void *b, int step) {
  const unsigned long long first = describe_matrix(a, step);
  const unsigned long long second = describe_matrix(b, step);
  if constexpr (IsF16) {
    MOE_ANY_PRODUCT(f16);
  } else {
    MOE_ANY_PRODUCT(bf16);
  }
}

// The same, where each warp holds its part of `a` as a fragment of bf16.
template <bool IsF16, bool Adds, int Count>
MOE_FN void start_product(float (&sums)[Count], const unsigned (&a)[4], const void *b, int step) {
  static_assert(!IsF16);
  const unsigned long long second = describe_matrix(b, step);
  if constexpr (Count == 8)
    MOE_HELD_PRODUCT(16, MOE_PLACES8, "{%8,%9,%10,%11}, %12, %13", MOE_SUMS8(0));
  if constexpr (Count == 16)
    MOE_HELD_PRODUCT(32, MOE_PLACES16, "{%16,%17,%18,%19}, %20, %21", MOE_SUMS8(0), MOE_SUMS8(8));
  if constexpr (Count == 32)
    MOE_HELD_PRODUCT(64, MOE_PLACES32, "{%32,%33,%34,%35}, %36, %37", MOE_SUMS32(0));
  if constexpr (Count == 64)
    MOE_HELD_PRODUCT(128, MOE_PLACES64, "{%64,%65,%66,%67}, %68, %69", MOE_SUMS32(0), MOE_SUMS32(32));
}

} // namespace moe
#endif
