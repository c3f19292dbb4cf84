#ifndef MOE_OPS_TD
#define MOE_OPS_TD

include "MoeDialect.td"
include "mlir/IR/OpAsmInterface.td"
include "mlir/Interfaces/InferTypeOpInterface.td"
include "mlir/Interfaces/SideEffectInterfaces.td"

class Moe_Op<string mnemonic, list<Trait> traits = []> : Op<Moe_Dialect, mnemonic, traits>;

// A step of a router. Its results have the same names in the IR and in the CUDA.
class Moe_Stage<string mnemonic, list<string> resultNames, list<Trait> traits = []>
    : Moe_Op<mnemonic, traits # [HasParent<"RouterOp">,
                                 DeclareOpInterfaceMethods<OpAsmOpInterface, ["getAsmResultNames"]>]> {
  let extraClassDefinition = [{
    void $cppClass::getAsmResultNames(::mlir::OpAsmSetValueNameFn setName) {
      const ::llvm::SmallVector<::llvm::StringRef> names = {}] # !interleave(resultNames, ", ") # [{};
      for (auto [result, name] : ::llvm::zip(getOperation()->getResults(), names))
        setName(result, name);
    }
  }];
}

class Named<string name> { string value = "\"" # name # "\""; }
defvar Reads = MemoryEffects<[MemRead]>;
defvar Writes = MemoryEffects<[MemWrite]>;

class WeightsLike<string ids, string weights>
    : TypesMatchWith<weights # " has the columns of " # ids, ids, weights, "::moegen::moe::weights_like($_self)">;

//===-- Structure ---------------------------------------------------------===//

def Moe_RouterOp : Moe_Op<"router", [IsolatedFromAbove, NoTerminator, SingleBlock, NoRegionArguments]> {
  let summary = "One kernel, written for one row";
  let arguments = (ins StrAttr:$kernel_name, ConfinedAttr<I32Attr, [IntPositive]>:$experts,
                       OptionalAttr<StrAttr>:$schedule);
  let regions = (region SizedRegion<1>:$stages);
  let assemblyFormat = "$kernel_name `experts` $experts (`schedule` $schedule^)? attr-dict-with-keyword $stages";
  let hasRegionVerifier = 1;
}

def Moe_ArgumentOp : Moe_Stage<"argument", ["getName()"]> {
  let summary = "A parameter of the kernel; `default` is what a launch passes unless told otherwise";
  let arguments = (ins StrAttr:$name, OptionalAttr<F32Attr>:$usual);
  let results = (outs AnyTypeOf<[Moe_Buffer, Moe_Indices, I64, F32]>:$value);
  let assemblyFormat = "$name (`default` $usual^)? attr-dict `:` type($value)";
}

def Moe_PdlTriggerOp : Moe_Stage<"pdl_trigger", [], [Writes]> {
  let summary = "Lets the next kernel of the stream launch";
  let assemblyFormat = "attr-dict";
}

def Moe_PdlWaitOp : Moe_Stage<"pdl_wait", [], [MemoryEffects<[MemRead, MemWrite]>]> {
  let summary = "Waits for the previous kernel of the stream; only constant tables are read before it";
  let assemblyFormat = "attr-dict";
}

//===-- Loads -------------------------------------------------------------===//

def Moe_LoadLogitsOp : Moe_Stage<"load_logits", [Named<"z">.value], [Reads]> {
  let summary = "This row of the logits";
  let arguments = (ins Moe_Logits:$logits, I64:$row_stride);
  let results = (outs Moe_PerExpert:$values);
  let assemblyFormat = [{
    $logits `stride` $row_stride attr-dict `:` qualified(type($logits)) `->` qualified(type($values))
  }];
}

def Moe_LoadTableOp : Moe_Stage<"load_table", [Named<"table">.value], [Reads]> {
  let summary = "A value for each expert; `constant` if no running kernel writes it";
  let arguments = (ins Moe_KnownBuffer<F32>:$table, UnitAttr:$constant);
  let results = (outs Moe_PerExpert:$values);
  let assemblyFormat = "(`constant` $constant^)? $table attr-dict `:` qualified(type($values))";
}

def Moe_PastCountOp : Moe_Stage<"past_count", [Named<"padding">.value], [Reads]> {
  let summary = "Whether this row's index is `count` or more";
  let arguments = (ins Moe_KnownBuffer<I32>:$count);
  let results = (outs I1:$past);
  let assemblyFormat = "$count attr-dict";
}

def Moe_RowFlagOp : Moe_Stage<"row_flag", [Named<"flagged">.value], [Reads]> {
  let summary = "This row's element of a bool tensor";
  let arguments = (ins Moe_KnownBuffer<I1>:$flags);
  let results = (outs I1:$flag);
  let assemblyFormat = "$flags attr-dict";
}

def Moe_TokenInRangeOp : Moe_Stage<"token_in_range", [Named<"image">.value], [Reads]> {
  let summary = "Whether this row's token is one of `length` from `first`; never, if `first` is 0";
  let arguments = (ins Moe_Indices:$token_ids, I64:$first, ConfinedAttr<I32Attr, [IntPositive]>:$length);
  let results = (outs I1:$in_range);
  let assemblyFormat = "$token_ids `from` $first `length` $length attr-dict";
}

def Moe_TokenOutsideOp : Moe_Stage<"token_outside", [Named<"unknown_token">.value], [Reads]> {
  let summary = "Whether this row's token has no row in a table; never, where `unless` holds";
  let arguments = (ins Moe_Indices:$token_ids, I64:$table_rows, Optional<I1>:$unless);
  let results = (outs I1:$outside);
  let assemblyFormat = "$token_ids `of` $table_rows (`unless` $unless^)? attr-dict";
}

def Moe_LoadSwitchOp : Moe_Stage<"load_switch", [Named<"switched_on">.value], [Reads]> {
  let summary = "A bool for the whole launch; true if the pointer is null";
  let arguments = (ins Moe_KnownBuffer<I1>:$flag);
  let results = (outs I1:$on);
  let assemblyFormat = "$flag attr-dict";
}

def Moe_EitherOp : Moe_Stage<"either", [Named<"padding">.value], [Pure]> {
  let summary = "Whether one of two reasons for padding holds";
  let arguments = (ins I1:$first, I1:$second);
  let results = (outs I1:$any);
  let assemblyFormat = "$first `,` $second attr-dict";
}

def Moe_ChooseOp : Moe_Stage<"choose", [Named<"chosen">.value],
                             [Pure, AllTypesMatch<["if_true", "if_false", "chosen"]>]> {
  let summary = "One of two values, for the whole row";
  let arguments = (ins I1:$condition, AnyType:$if_true, AnyType:$if_false);
  let results = (outs AnyType:$chosen);
  let assemblyFormat = "$condition `,` $if_true `,` $if_false attr-dict `:` type($chosen)";
}

//===-- Scores and keys ---------------------------------------------------===//

def Moe_TransformOp : Moe_Stage<"transform", [Named<"transformed">.value], [Pure, AllTypesMatch<["input", "output"]>]> {
  let summary = "Multiplies logits by `scale`, then caps them at cap * tanh(z / cap) unless `cap` is 0";
  let arguments = (ins Moe_Floats:$input, F32Attr:$scale, F32Attr:$cap);
  let results = (outs Moe_Floats:$output);
  let assemblyFormat = "$input `scale` $scale `cap` $cap attr-dict `:` type($output)";
}

def Moe_ScoreOp : Moe_Stage<"score", [Named<"scores">.value],
                            [Pure, IsolatedFromAbove, SingleBlock, AllTypesMatch<["logits", "scores"]>]> {
  let summary = "A function of each logit; a NaN logit counts as -inf, unless `keep_nan`";
  let arguments = (ins Moe_Floats:$logits, UnitAttr:$keep_nan);
  let results = (outs Moe_Floats:$scores);
  let regions = (region SizedRegion<1>:$function);
  let assemblyFormat = "(`keep_nan` $keep_nan^)? $logits `:` type($scores) attr-dict-with-keyword $function";
  let hasRegionVerifier = 1;
}

def Moe_YieldOp : Moe_Op<"yield", [Pure, Terminator, HasParent<"ScoreOp">]> {
  let summary = "The result of a score's function";
  let arguments = (ins F32:$value);
  let assemblyFormat = "$value attr-dict";
}

class Moe_ScalarOp<string mnemonic, string opSummary> : Moe_Op<mnemonic, [Pure, HasParent<"ScoreOp">]> {
  let summary = opSummary;
  let arguments = (ins F32:$x);
  let results = (outs F32:$y);
  let assemblyFormat = "$x attr-dict";
}
def Moe_SigmoidOp : Moe_ScalarOp<"sigmoid", "1 / (1 + exp(-x))">;
def Moe_SoftplusOp : Moe_ScalarOp<"softplus", "log(1 + exp(x)), accurate in both tails">;

def Moe_SoftmaxOp : Moe_Stage<"softmax", [Named<"scores">.value], [Pure, AllTypesMatch<["at", "scores"]>]> {
  let summary = "The softmax over `logits`, at all or some of them";
  let arguments = (ins Moe_Floats:$at, Moe_PerExpert:$logits);
  let results = (outs Moe_Floats:$scores);
  let assemblyFormat = "$at `over` $logits attr-dict `:` type($scores) `over` qualified(type($logits))";
}

def Moe_AddBiasOp : Moe_Stage<"add_bias", [Named<"biased">.value], [Pure, AllTypesMatch<["x", "bias", "sum"]>]> {
  let summary = "Adds a value to each expert's";
  let arguments = (ins Moe_Floats:$x, Moe_Floats:$bias);
  let results = (outs Moe_Floats:$sum);
  let assemblyFormat = "$x `,` $bias attr-dict `:` type($sum)";
}

def Moe_SinkNanOp : Moe_Stage<"sink_nan", [Named<"keys">.value], [Pure, AllTypesMatch<["keys", "logits", "sunk"]>]> {
  let summary = "Gives the key -inf to experts whose logit is NaN";
  let arguments = (ins Moe_PerExpert:$keys, Moe_PerExpert:$logits);
  let results = (outs Moe_PerExpert:$sunk);
  let assemblyFormat = "$keys `by` $logits attr-dict `:` qualified(type($sunk))";
}

//===-- Selection ---------------------------------------------------------===//

def Moe_KeepGroupsOp : Moe_Stage<"keep_groups", [Named<"kept">.value], [Pure]> {
  let summary = "The experts of the `kept` groups whose `top` best values have the largest sums";
  let arguments = (ins AnyTypeOf<[Moe_PerExpert, Moe_Shared]>:$values, ConfinedAttr<I32Attr, [IntPositive]>:$kept,
                       ConfinedAttr<I32Attr, [IntPositive]>:$groups, ConfinedAttr<I32Attr, [IntPositive]>:$top);
  let results = (outs Moe_Mask:$mask);
  let assemblyFormat = [{
    $values `keep` $kept `of` $groups `by` `top` $top attr-dict `:` type($values) `->` qualified(type($mask))
  }];
  let hasVerifier = 1;
}

def Moe_TopKOp : Moe_Stage<"top_k", [Named<"best">.value, Named<"best_keys">.value],
    [Pure, AttrSizedOperandSegments, WeightsLike<"ids", "best_keys">,
     OptionalTypesMatchWith<"among is a mask", "keys", "among", "::moegen::moe::like<MaskType>($_self)">,
     OptionalTypesMatchWith<"shared_keys is shared", "keys", "shared_keys",
                            "::moegen::moe::like<SharedType>($_self)">]> {
  let summary = "The best keys and their experts, best first; NaN ranks as -inf, and ties go to the lower id";
  let description = [{
    In a row where `unless` holds, the ids are only promised to be in range. `narrow` says that the keys were 16 bits
    wide. `shared_keys` is for the schedules that filter.
  }];
  let arguments = (ins Moe_PerExpert:$keys, Optional<Moe_Mask>:$among, Optional<I1>:$unless,
                       Optional<Moe_Shared>:$shared_keys, UnitAttr:$narrow);
  let results = (outs Moe_Ids:$ids, Moe_Weights:$best_keys);
  let assemblyFormat = [{
    (`narrow` $narrow^)? $keys (`among` $among^)? (`unless` $unless^)? (`shared` $shared_keys^)? attr-dict
    `:` qualified(type($keys)) `->` qualified(type($ids))
  }];
  let hasVerifier = 1;
}

def Moe_GivenIdsOp : Moe_Stage<"given_ids", [Named<"given">.value], [Reads]> {
  let summary = "This row of a matrix of ids; one that is out of range becomes -1";
  let arguments = (ins Moe_Indices:$matrix);
  let results = (outs Moe_Ids:$ids);
  let assemblyFormat = "$matrix attr-dict `:` qualified(type($ids))";
}

def Moe_TableIdsOp : Moe_Stage<"table_ids", [Named<"hashed">.value], [Reads]> {
  let summary = "The row of a table of ids that this row's token picks; an id that is out of range becomes -1";
  let arguments = (ins Moe_Indices:$table, I64:$table_rows, Moe_Indices:$token_ids);
  let results = (outs Moe_Ids:$ids);
  let assemblyFormat = "$table `of` $table_rows `at` $token_ids attr-dict `:` qualified(type($ids))";
}

class Moe_IdsStage<string mnemonic, string resultName, Trait effect, dag more = (ins), string format = "">
    : Moe_Stage<mnemonic, [Named<resultName>.value], [effect, AllTypesMatch<["input", "output"]>]> {
  let arguments = !con((ins Moe_Ids:$input), more);
  let results = (outs Moe_Ids:$output);
  let assemblyFormat = "$input " # format # " attr-dict `:` qualified(type($output))";
}

def Moe_InRangeOp : Moe_IdsStage<"in_range", "safe", Pure> {
  let summary = "Replaces -1 by 0, so that the ids can be gathered at";
}

//===-- Sampling ----------------------------------------------------------===//

def Moe_LoadSamplerOp : Moe_Stage<"load_sampler", [Named<"sampler">.value], [Reads]> {
  let summary = "The seed, the offset and the mode: 0 for top-k, 2 for round robin, and otherwise to draw";
  let arguments = (ins Moe_KnownBuffer<I64>:$seed, Moe_KnownBuffer<I32>:$mode);
  let results = (outs Moe_Sampler:$sampler);
  let assemblyFormat = "$seed `mode` $mode attr-dict";
}

def Moe_DrawKeysOp : Moe_Stage<"draw_keys", [Named<"drawn_keys">.value],
                               [Pure, AllTypesMatch<["keys", "distribution", "drawn"]>]> {
  let summary = "When drawing, keys whose best are a draw without replacement; otherwise `keys`";
  let arguments = (ins Moe_PerExpert:$keys, Moe_Sampler:$sampler, Moe_PerExpert:$distribution);
  let results = (outs Moe_PerExpert:$drawn);
  let assemblyFormat = "$keys `or` $sampler `from` $distribution attr-dict `:` qualified(type($drawn))";
}

def Moe_OpenToDrawsOp : Moe_Stage<"open_to_draws", [Named<"open">.value], [Pure, AllTypesMatch<["mask", "open"]>]> {
  let summary = "`mask` for top-k, and otherwise every expert";
  let arguments = (ins Moe_Mask:$mask, Moe_Sampler:$sampler);
  let results = (outs Moe_Mask:$open);
  let assemblyFormat = "$mask `or` $sampler attr-dict `:` qualified(type($open))";
}

def Moe_DealIdsOp : Moe_IdsStage<"deal_ids", "dealt", Pure, (ins Moe_Sampler:$sampler), "`or` $sampler"> {
  let summary = "In round robin, the experts whose turn it is; otherwise `input`";
}

//===-- Weights -----------------------------------------------------------===//

def Moe_GatherOp : Moe_Stage<"gather", [Named<"gathered">.value], [Pure, WeightsLike<"ids", "gathered">]> {
  let summary = "The values of the chosen experts";
  let arguments = (ins AnyTypeOf<[Moe_PerExpert, Moe_Shared]>:$values, Moe_Ids:$ids);
  let results = (outs Moe_Weights:$gathered);
  let assemblyFormat = "$values `at` $ids attr-dict `:` type($values) `at` qualified(type($ids))";
}

class Moe_WeightsStage<string mnemonic, string resultName, dag more = (ins), string format = "">
    : Moe_Stage<mnemonic, [Named<resultName>.value], [Pure, AllTypesMatch<["input", "output"]>]> {
  let arguments = !con((ins Moe_Weights:$input), more);
  let results = (outs Moe_Weights:$output);
  let assemblyFormat = "$input " # format # " attr-dict `:` qualified(type($output))";
}

def Moe_SoftmaxOfWinnersOp : Moe_WeightsStage<"softmax_of_winners", "normalized"> {
  let summary = "The softmax over the columns, of which the first is the largest";
}

def Moe_MakeFiniteOp : Moe_WeightsStage<"make_finite", "finite"> {
  let summary = "NaN becomes 0, and the rest is clamped to 2^119 either way";
}

def Moe_RenormalizeOp : Moe_WeightsStage<"renormalize", "normalized", (ins F32Attr:$epsilon), "`epsilon` $epsilon"> {
  let summary = "Divides by the sum plus `epsilon`, unless that is 0";
  let hasVerifier = 1;
}

def Moe_ScaleOp : Moe_WeightsStage<"scale", "scaled", (ins F32:$factor), "`by` $factor"> {
  let summary = "Multiplies every column";
}

def Moe_LookUpOp : Moe_Stage<"look_up", [Named<"looked_up">.value], [Reads, WeightsLike<"ids", "values">]> {
  let summary = "A table's values at the chosen experts";
  let arguments = (ins Moe_KnownBuffer<F32>:$table, Moe_Ids:$ids);
  let results = (outs Moe_Weights:$values);
  let assemblyFormat = "$table `at` $ids attr-dict `:` qualified(type($ids))";
}

def Moe_MultiplyOp : Moe_Stage<"multiply", [Named<"multiplied">.value],
                               [Pure, AllTypesMatch<["input", "factors", "output"]>]> {
  let summary = "Multiplies each column by its own factor; NaN becomes 0";
  let arguments = (ins Moe_Weights:$input, Moe_Weights:$factors);
  let results = (outs Moe_Weights:$output);
  let assemblyFormat = "$input `by` $factors attr-dict `:` qualified(type($output))";
}

def Moe_DropMissingOp : Moe_Stage<"drop_missing", [Named<"present">.value],
                                  [Pure, WeightsLike<"ids", "input">, WeightsLike<"ids", "output">]> {
  let summary = "Gives weight 0 to the columns whose id is -1";
  let arguments = (ins Moe_Weights:$input, Moe_Ids:$ids);
  let results = (outs Moe_Weights:$output);
  let assemblyFormat = "$input `of` $ids attr-dict `:` qualified(type($ids))";
}

//===-- Physical and shared experts ---------------------------------------===//

def Moe_RemapOp : Moe_IdsStage<"remap", "physical", Reads, (ins Moe_Indices:$map), "`by` $map"> {
  let summary = "Each id's entry in a map; -1 stays -1";
}

def Moe_PickReplicasOp : Moe_IdsStage<"pick_replicas", "physical", Reads,
    (ins Moe_Indices:$map, I64:$width, Moe_Indices:$counts), "`from` $map `width` $width `counts` $counts"> {
  let summary = "One of each expert's replicas, by a hash of the row; -1 stays -1";
}

def Moe_CountLoadOp : Moe_Stage<"count_load", [], [MemoryEffects<[MemRead, MemWrite]>]> {
  let summary = "Adds 1 to the counter of each id in 0..size-1";
  let arguments = (ins Moe_Ids:$ids, Moe_KnownBuffer<I32>:$load, I64:$size, I1:$recording);
  let assemblyFormat = "$ids `into` $load `of` $size `if` $recording attr-dict `:` qualified(type($ids))";
}

def Moe_AppendIdsOp : Moe_Stage<"append_ids", [Named<"all_ids">.value], [Pure]> {
  let summary = "Adds columns for shared experts, with ids from `first` on";
  let arguments = (ins Moe_Ids:$input, ConfinedAttr<I32Attr, [IntNonNegative]>:$first);
  let results = (outs Moe_Ids:$output);
  let assemblyFormat = "$input `from` $first attr-dict `:` qualified(type($input)) `->` qualified(type($output))";
  let hasVerifier = 1;
}

def Moe_AppendWeightsOp : Moe_Stage<"append_weights", [Named<"all_weights">.value], [Pure]> {
  let summary = "Adds columns for shared experts, with `weight`; if `relative`, times the sum of the others";
  let arguments = (ins Moe_Weights:$input, F32:$weight, UnitAttr:$relative);
  let results = (outs Moe_Weights:$output);
  let assemblyFormat = [{
    $input `with` (`relative` $relative^)? $weight attr-dict `:` qualified(type($input)) `->` qualified(type($output))
  }];
  let hasVerifier = 1;
}

//===-- Outputs -----------------------------------------------------------===//

def Moe_PadOp : Moe_Stage<"pad", [Named<"padded">.value], [Pure, AllTypesMatch<["input", "output"]>]> {
  let summary = "Fills a padding row's columns with `value`";
  let arguments = (ins Moe_Columns:$input, I1:$is_padding, SI32Attr:$value);
  let results = (outs Moe_Columns:$output);
  let assemblyFormat = "$input `with` $value `if` $is_padding attr-dict `:` qualified(type($output))";
}

def Moe_StoreOp : Moe_Stage<"store", [], [Writes]> {
  let summary = "Writes this row of an output; weights round to nearest and saturate";
  let arguments = (ins Moe_Columns:$columns, Moe_Buffer:$output);
  let assemblyFormat = "$columns `to` $output attr-dict `:` qualified(type($columns)) `to` qualified(type($output))";
  let hasVerifier = 1;
}

def Moe_PackOp : Moe_Stage<"pack", [Named<"pairs">.value],
                           [Pure, WeightsLike<"ids", "weights">, AllTypesMatch<["ids", "packed"]>]> {
  let summary = "The id in the high 16 bits, and the weight as bf16 in the low 16";
  let arguments = (ins Moe_Ids:$ids, Moe_Weights:$weights);
  let results = (outs Moe_Ids:$packed);
  let assemblyFormat = "$ids `,` $weights attr-dict `:` qualified(type($ids))";
}

def Moe_StoreDenseOp : Moe_Stage<"store_dense", [], [Writes, WeightsLike<"ids", "values">]> {
  let summary = "Writes an element for every expert: at the ids their values, but at least `lowest`, and else `fill`";
  let arguments = (ins Moe_Weights:$values, Moe_Ids:$ids, Moe_Logits:$output, F32Attr:$fill, F32Attr:$lowest);
  let assemblyFormat = [{
    $values `at` $ids `to` $output `fill` $fill `lowest` $lowest attr-dict
    `:` qualified(type($ids)) `to` qualified(type($output))
  }];
}

//===-- Introduced by scheduling ------------------------------------------===//

def Moe_ShareOp : Moe_Stage<"share", [Named<"shared">.value],
    [Pure, TypesMatchWith<"shared has the same experts", "values", "shared",
                          "::moegen::moe::like<SharedType>($_self)">]> {
  let summary = "Puts a row where each of its lanes can read any element";
  let arguments = (ins Moe_PerExpert:$values);
  let results = (outs Moe_Shared:$shared);
  let assemblyFormat = "$values attr-dict `:` qualified(type($values))";
}

def Moe_ReloadLogitsOp : Moe_Stage<"reload_logits", [Named<"best_z">.value], [Reads, WeightsLike<"ids", "values">]> {
  let summary = "Reads the chosen experts' logits again";
  let arguments = (ins Moe_Logits:$logits, I64:$row_stride, Moe_Ids:$ids);
  let results = (outs Moe_Weights:$values);
  let assemblyFormat = [{
    $logits `stride` $row_stride `at` $ids attr-dict `:` qualified(type($logits)) `at` qualified(type($ids))
  }];
}

#endif
