#ifndef MOE_DIALECT_TD
#define MOE_DIALECT_TD

include "mlir/IR/AttrTypeBase.td"
include "mlir/IR/OpBase.td"

def Moe_Dialect : Dialect {
  let name = "moe";
  let cppNamespace = "::moegen::moe";
  let summary = "Mixture-of-Experts routing";
  let description = [{
    A `moe.router` says what is computed for one row, and in what order. How lanes cooperate on a row is the
    business of the schedule and of the CUDA templates that each op lowers to. A `moe.kernel` is one of those around
    the router, written for one block.
  }];
  let useDefaultTypePrinterParser = 1;
}

class Moe_Type<string name, string typeMnemonic> : TypeDef<Moe_Dialect, name> {
  let mnemonic = typeMnemonic;
}

class Moe_ExpertsType<string name, string typeMnemonic, string typeSummary> : Moe_Type<name, typeMnemonic> {
  let summary = typeSummary;
  let parameters = (ins "int":$experts);
  let assemblyFormat = "`<` $experts `>`";
}

def Moe_PerExpert : Moe_ExpertsType<"PerExpert", "per_expert", "an f32 for each expert">;
def Moe_Shared : Moe_ExpertsType<"Shared", "shared", "an f32 for each expert, in shared memory">;
def Moe_Mask : Moe_ExpertsType<"Mask", "mask", "a set of experts">;

def Moe_Columns : Moe_Type<"Columns", "columns"> {
  let summary = "a value for each output column";
  let parameters = (ins "int":$count, "::mlir::Type":$element);
  let assemblyFormat = "`<` $count `,` $element `>`";
}

def Moe_Buffer : Moe_Type<"Buffer", "buffer"> {
  let summary = "a tensor in global memory";
  let parameters = (ins "::mlir::Type":$element);
  let assemblyFormat = "`<` $element `>`";
}

def Moe_Indices : Moe_Type<"Indices", "indices"> {
  let summary = "a tensor of i32 or of i64 in global memory";
}

def Moe_Sampler : Moe_Type<"Sampler", "sampler"> {
  let summary = "a seed, an offset and a sampling mode";
}

class Moe_OpaqueType<string name, string typeMnemonic, string typeSummary> : Moe_Type<name, typeMnemonic> {
  let summary = typeSummary;
}

def Moe_GateWeights : Moe_OpaqueType<"GateWeights", "gate_weights", "a block's share of a gate's weights">;
def Moe_Places : Moe_OpaqueType<"Places", "places", "where a thread's share of a matrix is">;
def Moe_Slices : Moe_OpaqueType<"Slices", "slices", "a block's sums, one for each slice of the hidden size">;
def Moe_Tile : Moe_OpaqueType<"Tile", "tile", "the slots that a block places">;
def Moe_SlotIds : Moe_OpaqueType<"SlotIds", "slot_ids", "the expert of every slot">;
def Moe_Fetched : Moe_OpaqueType<"Fetched", "fetched", "one slot's id, as loaded">;
def Moe_Planes : Moe_OpaqueType<"Planes", "planes", "for each bit of an id, the slots that have it">;
def Moe_Counts : Moe_OpaqueType<"Counts", "counts", "the number of each expert's slots">;
def Moe_Blocking : Moe_OpaqueType<"Blocking", "blocking", "the size that experts are padded to">;
def Moe_Positions : Moe_OpaqueType<"Positions", "positions", "where each expert's slots go">;
def Moe_Turn : Moe_OpaqueType<"Turn", "turn", "the elements that a thread takes at once">;
def Moe_Operands : Moe_OpaqueType<"Operands", "operands", "an activation's inputs in one turn">;
def Moe_Results : Moe_OpaqueType<"Results", "results", "an activation's outputs in one turn">;

class Moe_Holding<TypeDef container, Type element>
    : Type<And<[container.predicate,
                SubstLeaves<"$_self", "::llvm::cast<" # container.cppType # ">($_self).getElement()",
                            element.predicate>]>,
           container.mnemonic # " of " # element.summary, container.cppType>;

class Moe_BufferOf<Type element> : Moe_Holding<Moe_Buffer, element>;
class Moe_KnownBuffer<Type element> : Moe_BufferOf<element>,
    BuildableType<"::moegen::moe::BufferType::get($_builder.getContext(), " # element.builderCall # ")">;

def Moe_Weights : Moe_Holding<Moe_Columns, F32>;
def Moe_Ids : Moe_Holding<Moe_Columns, I32>;
def Moe_Floats : AnyTypeOf<[Moe_PerExpert, Moe_Weights]>;
def Moe_Logits : Moe_BufferOf<AnyTypeOf<[F32, BF16, F16]>>;

#endif
