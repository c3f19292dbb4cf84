// The parts of the ops' text that TableGen cannot describe. Only its output calls them.
#pragma once

#include "Compiler/IR/Dialect.h"

namespace moegen::moe {

void name_results(mlir::Operation *stage, llvm::ArrayRef<llvm::StringRef> names, mlir::OpAsmSetValueNameFn set_name);
llvm::StringRef opaque_result_name(mlir::Operation *stage);

mlir::FailureOr<RowMethod> parse_method(mlir::AsmParser &parser);

// NOLINTBEGIN(readability-identifier-naming): TableGen's names.
// <method = warp, lanes = 32, ...>
mlir::ParseResult parseSchedule(mlir::OpAsmParser &parser, SpreadAttr &spread);
void printSchedule(mlir::OpAsmPrinter &printer, mlir::Operation *op, SpreadAttr spread);

// <Experts = 8, Narrow = false>, or nothing.
mlir::ParseResult parseConstants(mlir::OpAsmParser &parser, mlir::ArrayAttr &names, mlir::ArrayAttr &constants);
void printConstants(mlir::OpAsmPrinter &printer, mlir::Operation *op, mlir::ArrayAttr names, mlir::ArrayAttr constants);

// (%tile, read %ids, write %total)
mlir::ParseResult parseInputs(mlir::OpAsmParser &parser,
                              llvm::SmallVectorImpl<mlir::OpAsmParser::UnresolvedOperand> &inputs,
                              mlir::DenseI8ArrayAttr &access);
void printInputs(mlir::OpAsmPrinter &printer, mlir::Operation *op, mlir::OperandRange inputs,
                 mlir::DenseI8ArrayAttr access);
// NOLINTEND(readability-identifier-naming)

} // namespace moegen::moe
