// A formula over the valid rows of a matrix.
#ifndef MOE_ACTIVATION_OPS_TD
#define MOE_ACTIVATION_OPS_TD

include "MoeInputOps.td"

def Moe_ActivationLayoutOp : Moe_LayoutOp<"activation_layout", "activation.cuh", "Activating", "ActivationLayout", 4,
                                          "Width, outputs a vector, vectors a turn, threads a block">;

def Moe_EachTurnOp : Moe_Stage<"each_turn", [], [NoTerminator, SingleBlock, Updates]> {
  let summary = "Runs its stages until the valid rows are done; a null `valid_rows` means all";
  let arguments = (ins I64:$rows, Moe_KnownBuffer<I32>:$valid_rows);
  let regions = (region SizedRegion<1>:$stages);
  let assemblyFormat = "$rows `valid` $valid_rows attr-dict-with-keyword $stages";
  let hasRegionVerifier = 1;
}

// `sizes` holds the InputForm.
def Moe_LoadOperandsOp : Moe_Call<"load_operands", "activation.cuh", "Activating", "Load g and u", [Reads],
    (ins Moe_Turn:$turn, Moe_Logits:$input, I64:$stride), (outs Moe_Operands:$loaded), "operands">;

def Moe_ApplyOp : Moe_Stage<"apply", [Named<"results">.value], [Pure, IsolatedFromAbove, SingleBlock]> {
  let summary = "A function of each g and u, and of the constants";
  let arguments = (ins Moe_Operands:$loaded, Variadic<F32>:$constants);
  let results = (outs Moe_Results:$values);
  let regions = (region SizedRegion<1>:$function);
  let assemblyFormat = "$loaded `with` `(` $constants `)` attr-dict-with-keyword $function";
  let hasRegionVerifier = 1;
}

def Moe_StoreResultsOp : Moe_Call<"store_results", "activation.cuh", "Activating", "Round once, and store", [Writes],
    (ins Moe_Turn:$turn, Moe_Results:$values, Moe_Logits:$output, I64:$stride)>;

#endif
