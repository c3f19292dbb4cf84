#include "Kinds/Gate/Order.h"

namespace moegen {
namespace {

// Rows times parts. Past this, whole tiles fill a large GPU.
constexpr int kMostPartRows = 8192;
// Under batch_invariant: the rows that the parts are cut for, and the most whose parts may go to different blocks.
constexpr int kInvariantRows = 512;
constexpr int kMostInvariantSplitRows = 2048;
// A letter for each slot that a router may post to its sort.
constexpr int kSlotMailBytes = 16 * 256;

int terms_of(DType dtype, DType other) {
  if (dtype == DType::F32)
    return 3;
  return dtype == DType::F16 && other != DType::F16 ? 2 : 1;
}

} // namespace

int weight_terms(const GateSpec &spec) { return terms_of(gate_dtype(spec), spec.hidden_dtype); }
int hidden_terms(const GateSpec &spec) { return terms_of(spec.hidden_dtype, gate_dtype(spec)); }

int warp_slices(const GateSpec &spec) {
  return ceil_div(spec.hidden_size, 128 * std::max(ceil_div(spec.hidden_size, 8192), 1));
}

// More parts let each of 128 blocks load less, and leave more sums to store and to load again. The two costs balance
// where the parts, cubed, are about 1.4 H^2 / (rows * experts).
int part_slices(const GateSpec &spec, std::int64_t rows) {
  const std::int64_t batch = spec.batch_invariant ? kInvariantRows : kBuckets[bucket_of(rows)].most_rows;
  const std::int64_t columns = std::int64_t{spec.hidden_size} * weight_terms(spec);
  std::int64_t parts = 1;
  while (parts < kMostGateParts && 2 * parts * batch <= kMostPartRows &&
         2 * parts * parts * parts * batch * std::max(spec.experts, 64) < columns * columns)
    parts *= 2;
  return std::max(ceil_div(tile_slices(spec), static_cast<int>(parts)), 1); // a blank spec has a signature too
}

bool may_split(const GateSpec &spec, std::int64_t rows) {
  return tile_parts(spec, rows) > 1 && (!spec.batch_invariant || rows <= kMostInvariantSplitRows);
}

std::int64_t most_rows_alike(const GateSpec &spec, std::int64_t rows, bool splits) {
  if (!takes_tiles(spec, rows))
    return kFewGateRows;
  std::int64_t most = rows;
  for (const Bucket &bucket : std::span(kBuckets).subspan(bucket_of(rows)))
    if (part_slices(spec, bucket.most_rows) == part_slices(spec, rows) &&
        (!splits || may_split(spec, bucket.most_rows)))
      most = bucket.most_rows;
  return most;
}

Extent gate_workspace_bytes(const GateSpec &spec) {
  const Extent rows = Extent::rows();
  const std::int64_t line = std::int64_t{4} * parts_pitch(spec);
  const int most_parts = tile_parts(spec, kFewGateRows + 1);
  const int most_lines = spec.batch_invariant ? kMostInvariantSplitRows * most_parts : kMostPartRows;
  const Extent of_tiles = max(min(rows * most_parts, most_lines), rows) * line;
  // As mail, a sum takes twice the room.
  const Extent of_slices = min(rows, kFewGateRows) * (2 * line * std::min(warp_slices(spec), kMostGateParts));
  return spec.batch_invariant ? of_tiles : max(of_tiles, of_slices + min(rows, 1) * kSlotMailBytes);
}

} // namespace moegen
