// From hidden states to logits.
#ifndef MOE_GATE_OPS_TD
#define MOE_GATE_OPS_TD

include "MoeInputOps.td"

def Moe_GateLayoutOp : Moe_LayoutOp<"gate_layout", "gate.cuh", "Gating", "GateLayout", 5,
                                    "Experts, hidden size, and a block's experts, rows and warps">;

// `sizes` says whether tensor cores will read them.
def Moe_LocateHiddenOp : Moe_Call<"locate_hidden", "gate.cuh", "Gating", "Find this thread's hidden states", [Pure],
    (ins I64:$rows, Moe_Logits:$hidden, I64:$stride), (outs Moe_Places:$places), "states">;

def Moe_LocatePartOp : Moe_Call<"locate_part", "gate.cuh", "Gating", "Find where its sums go", [Pure],
    (ins I64:$rows), (outs Moe_Places:$places), "places">;

def Moe_LoadGateWeightsOp : Moe_Call<"load_gate_weights", "gate.cuh", "Gating", "Load this block's weights", [Reads],
    (ins Moe_Logits:$matrix, UnitAttr:$constant), (outs Moe_GateWeights:$weights), "tile_weights">;

def Moe_ProjectOp : Moe_Call<"project", "gate.cuh", "Gating", "Multiply them by the hidden states, a slice for each warp",
    [Reads], (ins Moe_GateWeights:$weights, Moe_Places:$hidden), (outs Moe_Slices:$sums), "slices">;

def Moe_StorePartOp : Moe_Call<"store_part", "gate.cuh", "Gating", "Add the slices into this block's part of the logits",
    [Writes], (ins Moe_Slices:$sums, Moe_Places:$places, Moe_Logits:$output)>;

def Moe_FinishLogitsOp : Moe_Call<"finish_logits", "gate_parts.cuh", "Gating", "Add each logit's parts", [Updates],
    (ins I64:$rows, Moe_KnownBuffer<F32>:$parts, Moe_Logits:$output)>;

//===-- In a router -------------------------------------------------------===//

def Moe_AddPartsOp : Moe_Stage<"add_parts", [Named<"z">.value], [Reads]> {
  let summary = "This row of the logits, from the gate's `count` parts";
  let arguments = (ins Moe_KnownBuffer<F32>:$parts, ConfinedAttr<I32Attr, [IntPositive]>:$count);
  let results = (outs Moe_PerExpert:$values);
  let assemblyFormat = "$parts `count` $count attr-dict `:` qualified(type($values))";
}

def Moe_RoundLogitsOp : Moe_Stage<"round_logits", [Named<"rounded">.value], [Pure, AllTypesMatch<["input", "output"]>]> {
  let summary = "Rounds each logit to a 16-bit type";
  let arguments = (ins Moe_PerExpert:$input, TypeAttrOf<AnyTypeOf<[BF16, F16]>>:$element);
  let results = (outs Moe_PerExpert:$output);
  let assemblyFormat = "$input `to` $element attr-dict `:` qualified(type($output))";
}

def Moe_StoreRowOp : Moe_Stage<"store_row", [], [Writes]> {
  let summary = "Writes this row's logits, unless the pointer is null";
  let arguments = (ins Moe_PerExpert:$values, Moe_Logits:$output);
  let assemblyFormat = "$values `to` $output attr-dict `:` qualified(type($values)) `to` qualified(type($output))";
}

#endif
