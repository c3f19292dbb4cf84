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
    business of the schedule and of the CUDA templates that each op lowers to. A `moe.kernel` is written for one block,
    as calls of templates.
  }];
  let useDefaultTypePrinterParser = 1;
  let useDefaultAttributePrinterParser = 1;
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

def Moe_Opaque : Moe_Type<"Opaque", "opaque"> {
  let summary = "a value that only templates look into";
  let description = "Its name is that of its variable in the CUDA.";
  let parameters = (ins StringRefParameter<>:$variable);
  let assemblyFormat = "`<` $variable `>`";
}

def Moe_RowMethod : AttrOrTypeParameter<"::moegen::RowMethod", "warp, scan, filter, rank or thread"> {
  let parser = "parse_method($_parser)";
  let printer = "$_printer << ::moegen::kRowMethods[static_cast<std::size_t>($_self)]";
}

def Moe_Spread : AttrDef<Moe_Dialect, "Spread"> {
  let summary = "the fields of a RowSpread";
  let mnemonic = "spread";
  let parameters = (ins Moe_RowMethod:$method, "int":$lanes, "int":$rows_per_block, "int":$vector, "int":$buckets,
                        "bool":$late_trigger);
  let assemblyFormat = "`<` struct(params) `>`";
}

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
def Moe_FloatBuffer : Moe_BufferOf<AnyTypeOf<[F32, BF16, F16]>>;

#endif
