// Scores that go through the ranking beside their keys, so that nothing is fetched after it.
#pragma once

#include "route/make_finite.cuh"
#include "route/shared_row.cuh"

namespace moe {

// Called by: any thread. Shared memory: the result reads `scores`. Barriers: none.
template <class L> MOE_FN auto carry_score(SharedRow<L> scores) {
  return [scores](float /*key*/, u32 expert) { return finite_score(scores[expert]); };
}

} // namespace moe
