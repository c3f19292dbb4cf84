// Where a router meets the gate before it, and a sort that is fused with it.
#ifndef MOE_CHAIN_OPS_TD
#define MOE_CHAIN_OPS_TD

include "MoeStage.td"

def Moe_EachRowOp : Moe_RowStage<"each_row", [], [MemoryEffects<[MemWrite]>]> {
  let summary = "All the stages that follow are run for each row of a C++ range";
  let arguments = (ins Moe_Opaque:$rows);
  let assemblyFormat = "$rows attr-dict `:` qualified(type($rows))";
}

def Moe_TileLogitsOp : Moe_RowStage<"tile_logits", ["logits", "row_stride"], [Pure]> {
  let summary = "A gate's tile in shared memory, as a matrix of logits";
  let arguments = (ins Moe_Opaque:$tile);
  let results = (outs Moe_FloatBuffer:$logits, I64:$row_stride);
  let assemblyFormat = "$tile attr-dict `:` qualified(type($tile)) `->` qualified(type($logits))";
}

def Moe_PostSlotsOp : Moe_RowStage<"post_slots", [], [MemoryEffects<[MemWrite]>]>,
    Calls<"sort/mail.cuh", "post_slots", "Send the columns to the block that sorts.", takesRow=1> {
  let summary = "Sends this row's columns to a later block of the launch";
  let arguments = (ins Moe_Ids:$ids, Moe_Weights:$weights, Moe_Opaque:$mail);
  let assemblyFormat = "operands attr-dict `:` type(operands)";
}

def Moe_ShareSlotsOp : Moe_RowStage<"share_slots", ["slots"],
    [MemoryEffects<[MemWrite]>, AllTypesMatch<["like", "shared"]>]>,
    Calls<"sort/share_slots.cuh", "share_slots", takesRow=1> {
  let summary = "Every row's columns in shared memory, as they are stored in `like`";
  let arguments = (ins Moe_Columns:$columns, Moe_Buffer:$like);
  let results = (outs Moe_Buffer:$shared);
  let assemblyFormat = "$columns `like` $like attr-dict `:` qualified(type($columns)) `to` qualified(type($shared))";
}

#endif
