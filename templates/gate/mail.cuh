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
  const Mailbox slots = {parts.words + count * G::kParts * kRoundUp<G::kExperts, 4>, {parts.stamp[0], parts.stamp[1]}};
  return {parts, slots, ahead(block_index() - gates), block_index() < gates};
}

// Called by: any thread. Shared memory: none. Barriers: none.
template <class G> MOE_FN Role gate_role(const GateMail &mail) { return {mail.is_gate}; }

// The row of a router's block that has one.
// Called by: any thread. Shared memory: none. Barriers: none.
template <class G> MOE_FN u32 routed_row(const GateMail &mail) { return mail.reader; }

// Called by: any thread. Shared memory: none. Barriers: none.
template <class G, int Pitch> MOE_FN PartPlaces<G, u64, Pitch> locate_part(i64 rows, const GateMail &mail) {
  return locate_part<G, Pitch>(rows, mail.parts.words);
}

// Each word is half of a letter.
// Called by: every thread of a block. Shared memory: reads `slices`. Barriers: none.
template <class G, class Places, class... Bias>
MOE_FN void post_part(const SliceSums<G> &slices, const Places &places, const GateMail &mail, Bias... bias) {
  const u64 stamp = u64{G::own_expert() % 2 == 0 ? mail.parts.stamp[0] : mail.parts.stamp[1]} << 32;
  sum_part(slices, places, [&](u64 *place, float sum) { store_relaxed(place, stamp | bits_of(sum)); }, bias...);
}

// As add_parts. A `factor`, if given, multiplies the logits.
// Called by: every thread of a block, once.
// Shared memory: the tile, which it returns.
// Barriers: one of the block.
template <class P, class... Factor>
MOE_FN typename P::Tile collect_parts(i64 rows, const GateMail &mail, typename P::Tile::Element *logits,
                                      Factor... factor) {
  const auto letter = [](u32 row, u32 expert) { return (row * P::kParts * P::kPitch + expert) / 2; };
  const auto fetch = [&](u32 row, u32 expert, float (&sums)[2]) {
    u32 words[2][P::kParts];
    mail.parts.collect<P::kParts, P::kPitch / 2>(letter(row, expert), words[0], words[1]);
#pragma unroll
    for (int half = 0; half < 2; ++half) {
      float parts[P::kParts];
#pragma unroll
      for (int part = 0; part < P::kParts; ++part)
        parts[part] = float_of(words[half][part]);
      sums[half] = P::sum(parts);
      ((sums[half] = mul(sums[half], factor)), ...);
    }
  };
  const auto erase = [&](u32 row, u32 expert) { mail.parts.erase<P::kParts, P::kPitch / 2>(letter(row, expert)); };
  return gather_tile<P, 2>(mail.reader, rows, logits, fetch, erase);
}

} // namespace moe
