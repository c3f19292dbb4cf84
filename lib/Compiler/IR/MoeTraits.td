// What passes and verifiers ask of an op, so that none of them keeps a list of names.
#ifndef MOE_TRAITS_TD
#define MOE_TRAITS_TD

include "mlir/IR/OpBase.td"

class Moe_Trait<string name> : NativeOpTrait<name> { let cppNamespace = "::moegen::moe"; }
class Moe_Interface<string name> : OpInterface<name> { let cppNamespace = "::moegen::moe"; }

// A step of a kernel, which has a lowering.
def Stage : Moe_Trait<"Stage">;

// Any lane may read any expert's value of the first operand, so the schedule puts that row in shared memory.
def ReadsAcrossLanes : Moe_Trait<"ReadsAcrossLanes">;

def PerElement : Moe_Interface<"PerElement"> {
  let description = "It treats each expert alone, so it can be run on the winners in place of the whole row.";
  let methods = [
    InterfaceMethod<"How many operands, from the first, are read at that expert alone", "unsigned",
                    "getNumElementOperands", (ins), "", "return $_op->getNumOperands();">
  ];
}

def BeforeWait : Moe_Interface<"BeforeWait"> {
  let description = "It has effects, and yet may precede the PDL wait. The schedule moves such loads above the wait.";
  let methods = [
    InterfaceMethod<"Whether that holds of this instance", "bool", "mayPrecedeWait", (ins), "", "return true;">
  ];
}

#endif
