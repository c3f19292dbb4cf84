// Sorting by a rank's own ids.
#pragma once

#include "core/indices.cuh"
#include "sort/slots.cuh"

namespace moe {

template <class S, int GlobalExperts, class Id> struct LocalIds : SlotIds<S, Id> {
  Indices map;

  MOE_FN i32 expert(Id id) const {
    return checked_id<GlobalExperts>(id) < 0 ? -1 : S::checked(map[static_cast<i64>(id)]);
  }
};

// Experts go by their entry in `map`, and those with none are dropped.
// Called by: any thread. Shared memory: none. Barriers: none.
template <class S, int GlobalExperts, class Id>
MOE_FN LocalIds<S, GlobalExperts, Id> localize(SlotIds<S, Id> ids, Indices map) {
  return {ids, map};
}

} // namespace moe
