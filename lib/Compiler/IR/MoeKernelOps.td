// Kernels, and the stages that any of them can have.
#ifndef MOE_KERNEL_OPS_TD
#define MOE_KERNEL_OPS_TD

include "MoeStage.td"

//===-- Structure ---------------------------------------------------------===//

def Moe_RouterOp : Moe_Op<"router", [IsolatedFromAbove, NoTerminator, SingleBlock, NoRegionArguments]> {
  let summary = "One kernel, written for one row";
  let description = "`threads` is the size of a block that has other work to do before its `moe.each_row`.";
  let arguments = (ins StrAttr:$kernel_name, ConfinedAttr<I32Attr, [IntPositive]>:$experts,
                       OptionalAttr<Moe_Spread>:$schedule, OptionalAttr<I32Attr>:$threads, UnitAttr:$roomy);
  let regions = (region SizedRegion<1>:$stages);
  let assemblyFormat = [{
    $kernel_name `experts` $experts (`schedule` custom<Schedule>($schedule)^)? attr-dict-with-keyword $stages
  }];
  let hasRegionVerifier = 1;
}

def Moe_KernelOp : Moe_Op<"kernel", [IsolatedFromAbove, NoTerminator, SingleBlock, NoRegionArguments]> {
  let summary = "One kernel, written for one block";
  let description = "A `roomy` kernel may take all of a multiprocessor's registers for one block.";
  let arguments = (ins StrAttr:$kernel_name, ConfinedAttr<I32Attr, [IntPositive]>:$threads, UnitAttr:$roomy);
  let regions = (region SizedRegion<1>:$stages);
  let assemblyFormat = "$kernel_name `threads` $threads attr-dict-with-keyword $stages";
  let hasRegionVerifier = 1;
}

def Moe_ArgumentOp : Moe_Stage<"argument", ["getName()"], [BeforeWait]> {
  let summary = "A parameter of the kernel; `default` is what a launch passes unless told otherwise";
  let arguments = (ins StrAttr:$name, OptionalAttr<F32Attr>:$usual);
  let results = (outs AnyTypeOf<[Moe_Buffer, Moe_Indices, I64, F32]>:$value);
  let assemblyFormat = "$name (`default` $usual^)? attr-dict `:` type($value)";
}

def Moe_PdlTriggerOp : Moe_Stage<"pdl_trigger", [], [MemoryEffects<[MemWrite]>, BeforeWait]>,
    Calls<"core/intrinsics/pdl.cuh", "pdl_trigger", "Let the next kernel launch."> {
  let summary = "Lets the next kernel of the stream launch";
  let assemblyFormat = "attr-dict";
}

def Moe_PdlWaitOp : Moe_Stage<"pdl_wait", [], [MemoryEffects<[MemRead, MemWrite]>]>,
    Calls<"core/intrinsics/pdl.cuh", "pdl_wait", "Wait for the previous kernel's writes."> {
  let summary = "Waits for the previous kernel of the stream; only constant tables are read before it";
  let assemblyFormat = "attr-dict";
}

//===-- Templates that no rewrite looks into ------------------------------===//

defvar NamedByType = ["::moegen::moe::opaque_result_name(*this)"];

def Moe_LayoutOp : Moe_Stage<"layout", NamedByType, [Pure]> {
  let summary = "An instance of a class template, for calls to be made over";
  let arguments = (ins StrAttr:$header, StrAttr:$class_name, StrArrayAttr:$names, ArrayAttr:$constants,
                       StrAttr:$comment);
  let results = (outs Moe_Opaque:$layout);
  let assemblyFormat = [{
    $header $class_name `` custom<Constants>($names, $constants) attr-dict `:` qualified(type($layout))
  }];
  let hasVerifier = 1;
}

def Moe_FormulaOp : Moe_Stage<"formula", NamedByType, [Pure, IsolatedFromAbove, SingleBlock]> {
  let summary = "A function of the named f32 inputs, for a call to be made over";
  let arguments = (ins StrArrayAttr:$inputs);
  let results = (outs Moe_Opaque:$formula);
  let regions = (region SizedRegion<1>:$function);
  let assemblyFormat = "$inputs `:` qualified(type($formula)) attr-dict-with-keyword $function";
  let hasRegionVerifier = 1;
}

def Moe_CallOp : Moe_Stage<"call", NamedByType, [DeclareOpInterfaceMethods<MemoryEffectsOpInterface>,
                                                 DeclareOpInterfaceMethods<BeforeWait, ["mayPrecedeWait"]>]> {
  let summary = "A call of a function template";
  let description = [{
    Its template arguments are `over`, which is a layout or a formula, and then the named constants. `access` says of
    each input whether the memory behind it is read or written. A call that is `early` touches nothing that a running
    kernel writes, and so may precede the PDL wait.
  }];
  let arguments = (ins StrAttr:$header, StrAttr:$function, Moe_Opaque:$over, StrArrayAttr:$names, ArrayAttr:$constants,
                       Variadic<AnyType>:$inputs, DenseI8ArrayAttr:$access, UnitAttr:$early, StrAttr:$comment);
  let results = (outs Optional<Moe_Opaque>:$output);
  let assemblyFormat = [{
    (`early` $early^)? $header $function `over` $over `` custom<Constants>($names, $constants)
    custom<Inputs>($inputs, $access) attr-dict `:` functional-type(operands, results)
  }];
  let hasVerifier = 1;
}

def Moe_ForEachOp : Moe_Stage<"for_each", [], [NoTerminator, SingleBlock, RecursiveMemoryEffects]> {
  let summary = "Runs its stages for each element of a C++ range";
  let arguments = (ins Moe_Opaque:$range);
  let regions = (region SizedRegion<1>:$stages);
  let assemblyFormat = "$range `:` qualified(type($range)) attr-dict-with-keyword $stages";
  let hasRegionVerifier = 1;
}

//===-- In a score or a formula -------------------------------------------===//

def Moe_YieldOp : Moe_Op<"yield", [Pure, Terminator, ParentOneOf<["ScoreOp", "FormulaOp"]>]> {
  let summary = "The function's result";
  let arguments = (ins F32:$value);
  let assemblyFormat = "$value attr-dict";
}

class Moe_ScalarOp<string mnemonic, string opSummary>
    : Moe_Op<mnemonic, [Pure, ParentOneOf<["ScoreOp", "FormulaOp"]>]> {
  let summary = opSummary;
  let arguments = (ins F32:$x);
  let results = (outs F32:$y);
  let assemblyFormat = "$x attr-dict";
}
def Moe_SigmoidOp : Moe_ScalarOp<"sigmoid", "1 / (1 + exp(-x))">;
def Moe_SoftplusOp : Moe_ScalarOp<"softplus", "log(1 + exp(x)), accurate in both tails">;

// What derivatives need besides.
class Moe_PairOp<string mnemonic, string opSummary> : Moe_Op<mnemonic, [Pure, HasParent<"FormulaOp">]> {
  let summary = opSummary;
  let arguments = (ins F32:$a, F32:$b);
  let results = (outs F32:$y);
  let assemblyFormat = "$a `,` $b attr-dict";
}
def Moe_DiffersOp : Moe_PairOp<"differs", "0 if a equals b, and otherwise 1">;
def Moe_ChainOp : Moe_PairOp<"chain", "a * b, but 0 if either is 0, even where the other is not finite">;

#endif
