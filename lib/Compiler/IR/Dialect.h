#pragma once

#include "Compiler/IR/Template.h"
#include "Compiler/RowSpread.h"
#include "mlir/Bytecode/BytecodeOpInterface.h"
#include "mlir/IR/Builders.h"
#include "mlir/IR/BuiltinOps.h"
#include "mlir/IR/BuiltinTypes.h"
#include "mlir/IR/Dialect.h"
#include "mlir/IR/OpImplementation.h"
#include "mlir/Interfaces/InferTypeOpInterface.h"
#include "mlir/Interfaces/SideEffectInterfaces.h"

#include "Compiler/IR/MoeDialect.h.inc"
#include "Compiler/IR/MoeTraits.h.inc"
#define GET_TYPEDEF_CLASSES
#include "Compiler/IR/MoeTypes.h.inc"
#define GET_ATTRDEF_CLASSES
#include "Compiler/IR/MoeAttributes.h.inc"

namespace moegen::moe {

// MoeTraits.td says what these mean.
// NOLINTBEGIN(bugprone-crtp-constructor-accessibility): the class that derives from a trait is mlir::Op.
template <class Op> class Stage : public mlir::OpTrait::TraitBase<Op, Stage> {};
template <class Op> class ReadsAcrossLanes : public mlir::OpTrait::TraitBase<Op, ReadsAcrossLanes> {};
// NOLINTEND(bugprone-crtp-constructor-accessibility)

// What a moe.call does to the memory behind an input.
enum class Access : std::uint8_t { None, Read, Write, Update };

// Columns of f32, as many as `columns` has.
mlir::Type weights_like(mlir::Type columns);

// `Target` for as many experts as `per_expert` has.
template <class Target> mlir::Type like(mlir::Type per_expert) {
  const auto type = llvm::dyn_cast<PerExpertType>(per_expert);
  return Target::get(per_expert.getContext(), type ? type.getExperts() : 0);
}

std::optional<RowMethod> method_named(llvm::StringRef name);

// The moe dialect, and those that a score's function and the lowering use.
mlir::DialectRegistry dialects();

} // namespace moegen::moe

#define GET_OP_CLASSES
#include "Compiler/IR/MoeOps.h.inc"
