#pragma once

#include "Api/Face.h"

namespace moegen {

// Adds the members of `sort` and `sort_extras`, which a router's arguments have too.
template <class Args> std::vector<Member> with_sort_outputs(const Args &args, std::vector<Member> members) {
  members.insert(members.end(),
                 {MOEGEN_MEMBER(sort.block_size), MOEGEN_MEMBER(sort.sorted_length), MOEGEN_MEMBER(sort.sorted_ids),
                  MOEGEN_MEMBER(sort.expert_ids), MOEGEN_MEMBER(sort.num_tokens_post_pad), MOEGEN_MEMBER(sort.counts),
                  MOEGEN_MEMBER(sort.offsets), MOEGEN_MEMBER(sort.gather), MOEGEN_MEMBER(sort.scatter),
                  MOEGEN_MEMBER(sort.sorted_weights), MOEGEN_MEMBER(sort.routed_rows)});
  members.insert(members.end(), {MOEGEN_MEMBER(sort_extras.positions), MOEGEN_MEMBER(sort_extras.m_indices),
                                 MOEGEN_MEMBER(sort_extras.ends), MOEGEN_MEMBER(sort_extras.capacity),
                                 MOEGEN_MEMBER(sort_extras.block_offsets), MOEGEN_MEMBER(sort_extras.block_map),
                                 MOEGEN_MEMBER(sort_extras.rank_counts), MOEGEN_MEMBER(sort_extras.node_counts),
                                 MOEGEN_MEMBER(sort_extras.in_rank)});
  return members;
}

} // namespace moegen
