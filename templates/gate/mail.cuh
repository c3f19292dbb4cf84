// A gate and its router in one launch. The gate's blocks come first, and post their parts to the router's.
#pragma once

#include "core/mail.cuh"
#include "core/role.cuh"
#include "gate/add_parts.cuh"
#include "gate/store_part.cuh"

namespace moe {

struct GateMail {
  Mailbox parts; // a word for each, placed as in memory
  Mailbox slots; // a letter for each
  u32 reader;    // which of the blocks after the gate's this is
  bool is_gate;
};

// Called by: any thread. Shared memory: none. Barriers: none.
template <class G> MOE_FN GateMail open_mail(i64 rows, f32 *workspace) {
  const auto count = static_cast<u32>(rows);
  const u32 gates = (count + G::kTileRows - 1) / G::kTileRows * G::kExpertTiles * G::kParts;
  const Mailbox parts = mailbox_at(workspace);
  const Mailbox slots = {parts.words + count * G::kParts * kRoundUp<G::kExperts, 4>, parts.stamp};
  return {parts, slots, ahead(block_index() - gates), block_index() < gates};
}

// Called by: any thread. Shared memory: none. Barriers: none.
template <class G> MOE_FN Role gate_role(const GateMail &mail) { return {mail.is_gate}; }

// The row of a router's block that has one.
// Called by: any thread. Shared memory: none. Barriers: none.
template <class G> MOE_FN u32 routed_row(const GateMail &mail) { return mail.reader; }

// Called by: every thread of a block. Shared memory: reads `slices`. Barriers: none.
template <class G, class... Bias>
MOE_FN void post_part(const SliceSums<G> *slices, const PartPlaces<G> &places, const GateMail &mail, Bias... bias) {
  sum_part(slices, places, [&](u32 place, float sum) { mail.parts.post_word(place, bits_of(sum)); }, bias...);
}

// A `factor`, if given, multiplies the logits.
// Called by: every thread of a block, once.
// Shared memory: the tile, which it returns.
// Barriers: one of the block, at its end.
template <class P, class... Factor>
MOE_FN typename P::Tile collect_parts(i64 rows, const GateMail &mail, Factor... factor) {
  const auto fetch = [&](u32 row, u32 expert, float (&parts)[2][P::kParts]) {
    u32 words[2][P::kParts];
    mail.parts.collect<P::kParts, P::kPitch / 2>((row * P::kParts * P::kPitch + expert) / 2, words[0], words[1]);
#pragma unroll
    for (int i = 0; i < 2 * P::kParts; ++i)
      parts[i % 2][i / 2] = float_of(words[i % 2][i / 2]);
  };
  return gather_tile<P, 2>(mail.reader, rows, fetch, [&](float sum) {
    ((sum = mul(sum, factor)), ...);
    return sum;
  });
}

} // namespace moe
