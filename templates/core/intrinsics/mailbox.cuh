// Sending floats to the shared memory of a cluster's blocks, from sm_90 on. A mailbox is a barrier in shared memory
// that counts the bytes that arrive, so neither side needs a fence. It is used once.
#pragma once

#include "core/intrinsics/copy.cuh"

#ifndef MOE_HOST_INTRINSICS
namespace moe {

// Every thread of the cluster reaches this, before any posts.
MOE_FN void open_mailbox(unsigned long long *mailbox, unsigned bytes) {
  if (thread_index() == 0)
    asm volatile("mbarrier.init.shared::cta.b64 [%0], 1;\n"
                 "mbarrier.arrive.expect_tx.shared::cta.b64 _, [%0], %1;\n"
                 "fence.mbarrier_init.release.cluster;"
                 :
                 : "r"(shared_address(mailbox)), "r"(bytes)
                 : "memory");
  __syncwarp();
  asm volatile("barrier.cluster.arrive.relaxed.aligned;\nbarrier.cluster.wait.aligned;" ::: "memory");
}

// `mailbox` and `slot` are this block's, and stand for the same places in the cluster's block number `block`.
// Nothing is sent if that is past `blocks`. A branch would leave the addresses to be worked out after the value.
MOE_FN void post(unsigned long long *mailbox, unsigned block, unsigned blocks, float *slot, float value) {
  asm volatile("{ .reg .b32 mailbox, slot;\n"
               "  .reg .pred exists;\n"
               "  setp.ne.u32 exists, %4, 0;\n"
               "  mapa.shared::cluster.u32 mailbox, %0, %2;\n"
               "  mapa.shared::cluster.u32 slot, %1, %2;\n"
               "  @exists st.async.weak.shared::cluster.mbarrier::complete_tx::bytes.b32 [slot], %3, [mailbox]; }"
               :
               : "r"(shared_address(mailbox)), "r"(shared_address(slot)), "r"(block), "r"(bits_of(value)),
                 "r"(block < blocks ? 1 : 0)
               : "memory");
}

// Returns once all the bytes have come. Every thread of the block reaches this.
MOE_FN void await_mail(unsigned long long *mailbox) {
  unsigned has_come = 0;
  while (has_come == 0)
    asm volatile("{ .reg .pred done;\n"
                 "  mbarrier.try_wait.parity.shared::cta.b64 done, [%1], 0;\n"
                 "  selp.u32 %0, 1, 0, done; }"
                 : "=r"(has_come)
                 : "r"(shared_address(mailbox))
                 : "memory");
}

} // namespace moe
#endif
