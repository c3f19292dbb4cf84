// What the ops have in common.
#ifndef MOE_STAGE_TD
#define MOE_STAGE_TD

include "MoeDialect.td"
include "mlir/IR/OpAsmInterface.td"
include "mlir/Interfaces/InferTypeOpInterface.td"
include "mlir/Interfaces/SideEffectInterfaces.td"

class Moe_Op<string mnemonic, list<Trait> traits = []> : Op<Moe_Dialect, mnemonic, traits>;

// A step of a kernel. Its results have the same names in the IR and in the CUDA.
class Moe_Stage<string mnemonic, list<string> resultNames, list<Trait> traits = []>
    : Moe_Op<mnemonic, traits # [ParentOneOf<["RouterOp", "KernelOp", "EachTurnOp"]>,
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

class Moe_IdsStage<string mnemonic, string resultName, Trait effect, dag more = (ins), string format = "">
    : Moe_Stage<mnemonic, [Named<resultName>.value], [effect, AllTypesMatch<["input", "output"]>]> {
  let arguments = !con((ins Moe_Ids:$input), more);
  let results = (outs Moe_Ids:$output);
  let assemblyFormat = "$input " # format # " attr-dict `:` qualified(type($output))";
}

// A stage that lowers to the template of its own name in `header`. That takes the layout and the `sizes` as template
// arguments, and the operands as they stand.
class Moe_Call<string mnemonic, string header, string layout, string opSummary, list<Trait> traits, dag inputs,
               dag outputs = (outs), string resultName = "">
    : Moe_Stage<mnemonic, [Named<resultName>.value], traits> {
  let summary = opSummary;
  let arguments = !con(inputs, (ins OptionalAttr<DenseI32ArrayAttr>:$sizes));
  let results = outputs;
  let assemblyFormat = "operands attr-dict `:` functional-type(operands, results)";
  let extraClassDeclaration = "static constexpr ::moegen::moe::Template kTemplate = {\"" # header # "\", \"" # layout #
                              "\", \"" # opSummary # ".\"};";
}

defvar Updates = MemoryEffects<[MemRead, MemWrite]>;

#endif
