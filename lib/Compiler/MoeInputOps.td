// A router, and what it reads for a row.
#ifndef MOE_INPUT_OPS_TD
#define MOE_INPUT_OPS_TD

include "MoeStage.td"

//===-- Structure ---------------------------------------------------------===//

def Moe_RouterOp : Moe_Op<"router", [IsolatedFromAbove, NoTerminator, SingleBlock, NoRegionArguments]> {
  let summary = "One kernel, written for one row";
  let arguments = (ins StrAttr:$kernel_name, ConfinedAttr<I32Attr, [IntPositive]>:$experts,
                       OptionalAttr<StrAttr>:$schedule);
  let regions = (region SizedRegion<1>:$stages);
  let assemblyFormat = "$kernel_name `experts` $experts (`schedule` $schedule^)? attr-dict-with-keyword $stages";
  let hasRegionVerifier = 1;
}

def Moe_KernelOp : Moe_Op<"kernel", [IsolatedFromAbove, NoTerminator, SingleBlock, NoRegionArguments]> {
  let summary = "A kernel of the gate, the sort or an activation";
  let arguments = (ins StrAttr:$kernel_name, ConfinedAttr<I32Attr, [IntPositive]>:$threads);
  let regions = (region SizedRegion<1>:$stages);
  let assemblyFormat = "$kernel_name `threads` $threads attr-dict-with-keyword $stages";
  let hasRegionVerifier = 1;
}

// Gives the template `type`, with `sizes` for its arguments, the name by which the stages after it know it.
class Moe_LayoutOp<string mnemonic, string header, string layout, string type, int count, string opSummary>
    : Moe_Stage<mnemonic, []> {
  let summary = opSummary;
  let arguments = (ins ConfinedAttr<DenseI32ArrayAttr, [DenseArrayCount<count>]>:$sizes);
  let assemblyFormat = "$sizes attr-dict";
  let extraClassDeclaration = "static constexpr ::moegen::moe::Template kLayout = {\"" # header # "\", \"" # layout #
                              "\", \"" # opSummary # ".\"}; static constexpr const char *kType = \"" # type # "\";";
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
