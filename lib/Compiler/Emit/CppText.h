// The dialect's types and constants, as C++.
#pragma once

#include <string>

#include "Compiler/IR/Dialect.h"

namespace moegen::moe {

std::string element_name(mlir::Type type);
std::string parameter_type(ArgumentOp argument);

// A literal with exactly this value.
std::string float_literal(float value);

// Such as /*Narrow=*/false, where `name` is the parameter's.
std::string labelled(llvm::StringRef name, llvm::StringRef code);
std::string number(llvm::StringRef name, std::int64_t value);
std::string flag(llvm::StringRef name, bool value);
std::string real(llvm::StringRef name, const llvm::APFloat &value);
// The constants of a moe.layout or a moe.call.
std::vector<std::string> labelled(mlir::ArrayAttr names, mlir::ArrayAttr constants);

} // namespace moegen::moe
