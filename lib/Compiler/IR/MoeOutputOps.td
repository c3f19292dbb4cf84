// From logical ids to what is stored.
#ifndef MOE_OUTPUT_OPS_TD
#define MOE_OUTPUT_OPS_TD

include "MoeStage.td"

//===-- Weights -----------------------------------------------------------===//

def Moe_GatherOp : Moe_RowStage<"gather", ["gathered"], [Pure, ReadsAcrossLanes, WeightsLike<"ids", "gathered">]>,
    Calls<"route/shared_row.cuh", "gather", "Fetch the winners' values."> {
  let summary = "The values of the chosen experts";
  let arguments = (ins AnyTypeOf<[Moe_PerExpert, Moe_Shared]>:$values, Moe_Ids:$ids);
  let results = (outs Moe_Weights:$gathered);
  let assemblyFormat = "$values `at` $ids attr-dict `:` type($values) `at` qualified(type($ids))";
}

class Moe_WeightsStage<string mnemonic, string resultName, dag more = (ins), string format = "">
    : Moe_RowStage<mnemonic, [resultName], [Pure, AllTypesMatch<["input", "output"]>]> {
  let arguments = !con((ins Moe_Weights:$input), more);
  let results = (outs Moe_Weights:$output);
  let assemblyFormat = "$input " # format # " attr-dict `:` qualified(type($output))";
}

def Moe_SoftmaxOfWinnersOp : Moe_WeightsStage<"softmax_of_winners", "normalized">,
    Calls<"route/softmax_of_winners.cuh", "softmax_of_winners",
          "A renormalised softmax is a softmax over the winners alone."> {
  let summary = "The softmax over the columns, of which the first is the largest";
}

def Moe_SoftmaxOfGivenOp : Moe_RowStage<"softmax_of_given", ["normalized"],
    [Pure, WeightsLike<"ids", "scores">, WeightsLike<"ids", "logits">, WeightsLike<"ids", "output">]> {
  let summary = "Renormalises a softmax's `scores`, with the bits of `softmax_of_winners` if the ids are the winners";
  let arguments = (ins Moe_Weights:$scores, Moe_Weights:$logits, Moe_Ids:$ids, F32Attr:$epsilon);
  let results = (outs Moe_Weights:$output);
  let assemblyFormat = "$scores `of` $logits `at` $ids `epsilon` $epsilon attr-dict `:` qualified(type($ids))";
}

def Moe_MakeFiniteOp : Moe_WeightsStage<"make_finite", "finite">,
    Calls<"route/make_finite.cuh", "make_finite"> {
  let summary = "NaN becomes 0, and the rest is clamped to 2^119 either way";
}

def Moe_RenormalizeOp : Moe_WeightsStage<"renormalize", "normalized", (ins Optional<F32>:$sum, F32Attr:$epsilon),
                                         "(`sum` $sum^)? `epsilon` $epsilon"> {
  let summary = "Divides by the sum plus `epsilon`, unless that is 0; the sum may be known already";
  let hasVerifier = 1;
}

def Moe_RenormalizeTailOp : Moe_RowStage<"renormalize_tail", ["normalized"],
    [Pure, WeightsLike<"ids", "input">, WeightsLike<"ids", "logits">, WeightsLike<"ids", "output">]> {
  let summary = "As `renormalize`, for scores that fall as exp(slope * logit), and so can be too small for f32";
  let description = [{
    A row whose sum is tiny gets its weights from `logits`. Columns whose id is -1 are left out.
  }];
  let arguments = (ins Moe_Weights:$input, Moe_Weights:$logits, Moe_Ids:$ids, Optional<F32>:$sum, F32Attr:$slope,
                       F32Attr:$epsilon);
  let results = (outs Moe_Weights:$output);
  let assemblyFormat = [{
    $input (`sum` $sum^)? `or` $logits `at` $ids `slope` $slope `epsilon` $epsilon attr-dict `:` qualified(type($ids))
  }];
}

def Moe_ScaleOp : Moe_WeightsStage<"scale", "scaled", (ins F32:$factor), "`by` $factor">,
    Calls<"route/scale.cuh", "scale"> {
  let summary = "Multiplies every column";
}

def Moe_LookUpOp : Moe_RowStage<"look_up", ["looked_up"], [WeightsLike<"ids", "values">]> {
  let summary = "A table's values at the chosen experts";
  let arguments = (ins Read<Moe_KnownBuffer<F32>>:$table, Moe_Ids:$ids);
  let results = (outs Moe_Weights:$values);
  let assemblyFormat = "$table `at` $ids attr-dict `:` qualified(type($ids))";
}

def Moe_MultiplyOp : Moe_RowStage<"multiply", ["multiplied"], [Pure, AllTypesMatch<["input", "factors", "output"]>]>,
    Calls<"route/multiply.cuh", "multiply"> {
  let summary = "Multiplies each column by its own factor; NaN becomes 0";
  let arguments = (ins Moe_Weights:$input, Moe_Weights:$factors);
  let results = (outs Moe_Weights:$output);
  let assemblyFormat = "$input `by` $factors attr-dict `:` qualified(type($output))";
}

def Moe_DropMissingOp : Moe_RowStage<"drop_missing", ["present"],
                                  [Pure, WeightsLike<"ids", "input">, WeightsLike<"ids", "output">]>,
    Calls<"route/given.cuh", "drop_missing"> {
  let summary = "Gives weight 0 to the columns whose id is -1";
  let arguments = (ins Moe_Weights:$input, Moe_Ids:$ids);
  let results = (outs Moe_Weights:$output);
  let assemblyFormat = "$input `of` $ids attr-dict `:` qualified(type($ids))";
}

//===-- Physical and shared experts ---------------------------------------===//

def Moe_RemapOp : Moe_IdsStage<"remap", "physical", [], (ins Read<Moe_Indices>:$map), "`by` $map">,
    Calls<"route/remap.cuh", "remap", "Map to physical ids."> {
  let summary = "Each id's entry in a map; -1 stays -1";
}

def Moe_PickReplicasOp : Moe_IdsStage<"pick_replicas", "physical", [],
    (ins Read<Moe_Indices>:$map, I64:$width, Read<Moe_Indices>:$counts), "`from` $map `width` $width `counts` $counts">,
    Calls<"route/remap.cuh", "pick_replicas", "Pick a replica of each expert.", takesRow=1> {
  let summary = "One of each expert's replicas, by a hash of the row; -1 stays -1";
}

def Moe_CountLoadOp : Moe_RowStage<"count_load", []>,
    Calls<"route/count.cuh", "count_load", "Count the load.", takesRow=1> {
  let summary = "Adds 1 to the counter of each id in 0..size-1";
  let arguments = (ins Moe_Ids:$ids, Updated<Moe_KnownBuffer<I32>>:$load, I64:$size, I1:$recording);
  let assemblyFormat = "$ids `into` $load `of` $size `if` $recording attr-dict `:` qualified(type($ids))";
}

def Moe_AppendIdsOp : Moe_RowStage<"append_ids", ["all_ids"], [Pure]> {
  let summary = "Adds columns for shared experts, with ids from `first` on";
  let arguments = (ins Moe_Ids:$input, ConfinedAttr<I32Attr, [IntNonNegative]>:$first);
  let results = (outs Moe_Ids:$output);
  let assemblyFormat = "$input `from` $first attr-dict `:` qualified(type($input)) `->` qualified(type($output))";
  let hasVerifier = 1;
}

def Moe_AppendWeightsOp : Moe_RowStage<"append_weights", ["all_weights"], [Pure]> {
  let summary = "Adds columns for shared experts, with `weight`; if `relative`, times the sum of the others";
  let arguments = (ins Moe_Weights:$input, F32:$weight, UnitAttr:$relative);
  let results = (outs Moe_Weights:$output);
  let assemblyFormat = [{
    $input `with` (`relative` $relative^)? $weight attr-dict `:` qualified(type($input)) `->` qualified(type($output))
  }];
  let hasVerifier = 1;
}

//===-- Outputs -----------------------------------------------------------===//

def Moe_PadOp : Moe_RowStage<"pad", ["padded"], [Pure, AllTypesMatch<["input", "output"]>]> {
  let summary = "Fills a padding row's columns with `value`";
  let arguments = (ins Moe_Columns:$input, I1:$is_padding, SI32Attr:$value);
  let results = (outs Moe_Columns:$output);
  let assemblyFormat = "$input `with` $value `if` $is_padding attr-dict `:` qualified(type($output))";
}

def Moe_StoreOp : Moe_RowStage<"store", []>,
    Calls<"route/store.cuh", "store", takesRow=1> {
  let summary = "Writes this row of an output; weights round to nearest and saturate";
  let arguments = (ins Moe_Columns:$columns, Written<Moe_Buffer>:$output);
  let assemblyFormat = "$columns `to` $output attr-dict `:` qualified(type($columns)) `to` qualified(type($output))";
  let hasVerifier = 1;
}

def Moe_PackOp : Moe_RowStage<"pack", ["pairs"],
                           [Pure, WeightsLike<"ids", "weights">, AllTypesMatch<["ids", "packed"]>]>,
    Calls<"route/pack.cuh", "pack"> {
  let summary = "The id in the high 16 bits, and the weight as bf16 in the low 16";
  let arguments = (ins Moe_Ids:$ids, Moe_Weights:$weights);
  let results = (outs Moe_Ids:$packed);
  let assemblyFormat = "$ids `,` $weights attr-dict `:` qualified(type($ids))";
}

def Moe_StoreDenseOp : Moe_RowStage<"store_dense", [], [WeightsLike<"ids", "values">]> {
  let summary = "Writes an element for every expert: at the ids their values, but at least `lowest`, and else `fill`";
  let arguments = (ins Moe_Weights:$values, Moe_Ids:$ids, Written<Moe_FloatBuffer>:$output, F32Attr:$fill,
                       F32Attr:$lowest);
  let assemblyFormat = [{
    $values `at` $ids `to` $output `fill` $fill `lowest` $lowest attr-dict
    `:` qualified(type($ids)) `to` qualified(type($output))
  }];
}

#endif
