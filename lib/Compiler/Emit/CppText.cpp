#include "Compiler/Emit/CppText.h"

#include "Support/Text.h"

namespace moegen::moe {

std::string element_name(mlir::Type type) {
  if (type.isF32())
    return "float";
  if (type.isFloat())
    return type.isBF16() ? "moe::bf16" : "moe::f16";
  if (type.isInteger(1) || type.isInteger(8))
    return "unsigned char";
  if (type.isInteger(16))
    return type.isUnsignedInteger() ? "unsigned short" : "short";
  if (type.isInteger(64))
    return "moe::i64";
  return type.isUnsignedInteger() ? "unsigned" : "int";
}

std::string parameter_type(ArgumentOp argument) {
  if (llvm::isa<IndicesType>(argument.getType()))
    return "moe::Indices";
  const auto buffer = llvm::dyn_cast<BufferType>(argument.getType());
  if (!buffer)
    return element_name(argument.getType());
  // No __restrict__: with it, ptxas may move loads above the PDL wait.
  const mlir::Value tensor = argument.getValue();
  const bool written = llvm::any_of(tensor.getUsers(), [&](mlir::Operation *user) {
    return mlir::hasEffect<mlir::MemoryEffects::Write>(user, tensor);
  });
  return cat(written ? "" : "const ", element_name(buffer.getElement()), '*');
}

std::string float_literal(float value) {
  const std::string text = shortest(value);
  return text + (text.find_first_of(".e") == std::string::npos ? ".0F" : "F");
}

std::string labelled(llvm::StringRef name, llvm::StringRef code) { return ("/*" + name + "=*/" + code).str(); }

std::string number(llvm::StringRef name, std::int64_t value) { return labelled(name, std::to_string(value)); }

std::string flag(llvm::StringRef name, bool value) { return labelled(name, value ? "true" : "false"); }

std::string real(llvm::StringRef name, const llvm::APFloat &value) {
  return labelled(name, float_literal(value.convertToFloat()));
}

std::vector<std::string> labelled(mlir::ArrayAttr names, mlir::ArrayAttr constants) {
  std::vector<std::string> all;
  for (const auto [name, constant] : llvm::zip(names.getAsValueRange<mlir::StringAttr>(), constants)) {
    if (const auto code = llvm::dyn_cast<mlir::StringAttr>(constant))
      all.push_back(labelled(name, code.getValue()));
    else if (const auto truth = llvm::dyn_cast<mlir::BoolAttr>(constant))
      all.push_back(flag(name, truth.getValue()));
    else
      all.push_back(number(name, llvm::cast<mlir::IntegerAttr>(constant).getValue().getSExtValue()));
  }
  return all;
}

} // namespace moegen::moe
