// A row's sum of squares, where a cluster of `kParts` blocks holds the row. Each warp sends its sums to all of them.
#pragma once

#include "core/intrinsics/mailbox.cuh"
#include "stream/norm.cuh"

namespace moe {

template <class R> struct SegmentMail {
  Segments<R> segments;
  u64 mailbox;
};

// Called by: every thread of the cluster, once.
// Shared memory: a float for each segment, and their mailbox.
// Barriers: one of the cluster.
template <class R> MOE_FN SegmentMail<R> *expect_segments() {
  __shared__ SegmentMail<R> mail;
  open_mailbox(&mail.mailbox, Segments<R>::kCount * sizeof(float));
  return &mail;
}

// Every thread gets the sum. No block ends before its mail has come, so none is sent to a block that has ended.
// Called by: every thread of the cluster, once. Shared memory: that of expect_segments. Barriers: the mailbox.
template <class R> MOE_FN float sum_squares_in_cluster(Place<R> place, const Floats<R> &values, SegmentMail<R> *mail) {
  mail->segments.fill(place, values,
                      [&](float *slot, float sum) { post(&mail->mailbox, thread_index() % 32, R::kParts, slot, sum); });
  await_mail(&mail->mailbox);
  return mail->segments.total();
}

} // namespace moe
