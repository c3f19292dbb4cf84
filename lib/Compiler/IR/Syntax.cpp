#include "Compiler/IR/Syntax.h"

namespace moegen::moe {
namespace {

// In the order of Access.
constexpr auto kAccessWords = std::to_array<llvm::StringRef>({"", "read", "write", "update"});

} // namespace

void name_results(mlir::Operation *stage, llvm::ArrayRef<llvm::StringRef> names, mlir::OpAsmSetValueNameFn set_name) {
  for (auto [result, name] : llvm::zip(stage->getResults(), names))
    set_name(result, name);
}

llvm::StringRef opaque_result_name(mlir::Operation *stage) {
  const auto type = stage->getNumResults() == 1 ? llvm::dyn_cast<OpaqueType>(stage->getResult(0).getType()) : nullptr;
  return type ? type.getVariable() : "";
}

std::optional<RowMethod> method_named(llvm::StringRef name) {
  const auto *found = llvm::find(kRowMethods, std::string_view(name));
  return found == kRowMethods.end() ? std::nullopt : std::optional(static_cast<RowMethod>(found - kRowMethods.begin()));
}

mlir::FailureOr<RowMethod> parse_method(mlir::AsmParser &parser) {
  llvm::StringRef word;
  if (parser.parseKeyword(&word))
    return mlir::failure();
  if (const std::optional<RowMethod> method = method_named(word))
    return RowMethod{*method};
  return mlir::failure();
}

mlir::ParseResult parseSchedule(mlir::OpAsmParser &parser, SpreadAttr &spread) {
  if (std::string name; parser.parseOptionalString(&name).succeeded())
    return mlir::emitError(parser.getEncodedSourceLoc(parser.getNameLoc()),
                           "a router here takes no schedule and no other attribute");
  return parser.parseCustomAttributeWithFallback(spread);
}

void printSchedule(mlir::OpAsmPrinter &printer, mlir::Operation * /*op*/, SpreadAttr spread) {
  printer.printStrippedAttrOrType(spread);
}

mlir::ParseResult parseConstants(mlir::OpAsmParser &parser, mlir::ArrayAttr &names, mlir::ArrayAttr &constants) {
  llvm::SmallVector<llvm::StringRef> words;
  llvm::SmallVector<mlir::Attribute> values;
  const mlir::ParseResult result = parser.parseCommaSeparatedList(mlir::AsmParser::Delimiter::OptionalLessGreater, [&] {
    return mlir::failure(parser.parseKeyword(&words.emplace_back()) || parser.parseEqual() ||
                         parser.parseAttribute(values.emplace_back()));
  });
  if (result)
    return result;
  names = parser.getBuilder().getStrArrayAttr(words);
  constants = parser.getBuilder().getArrayAttr(values);
  return result;
}

void printConstants(mlir::OpAsmPrinter &printer, mlir::Operation * /*op*/, mlir::ArrayAttr names,
                    mlir::ArrayAttr constants) {
  if (names.empty())
    return;
  printer << '<';
  llvm::interleaveComma(llvm::zip(names.getAsValueRange<mlir::StringAttr>(), constants), printer, [&](auto named) {
    printer << std::get<0>(named) << " = ";
    printer.printAttributeWithoutType(std::get<1>(named));
  });
  printer << '>';
}

mlir::ParseResult parseInputs(mlir::OpAsmParser &parser,
                              llvm::SmallVectorImpl<mlir::OpAsmParser::UnresolvedOperand> &inputs,
                              mlir::DenseI8ArrayAttr &access) {
  llvm::SmallVector<std::int8_t> each;
  const mlir::ParseResult result = parser.parseCommaSeparatedList(mlir::AsmParser::Delimiter::Paren, [&] {
    llvm::StringRef word;
    const bool has_word = parser.parseOptionalKeyword(&word, kAccessWords).succeeded();
    each.push_back(has_word ? llvm::find(kAccessWords, word) - kAccessWords.begin() : 0);
    return parser.parseOperand(inputs.emplace_back());
  });
  access = parser.getBuilder().getDenseI8ArrayAttr(each);
  return result;
}

void printInputs(mlir::OpAsmPrinter &printer, mlir::Operation * /*op*/, mlir::OperandRange inputs,
                 mlir::DenseI8ArrayAttr access) {
  printer << '(';
  llvm::interleaveComma(llvm::zip(inputs, access.asArrayRef()), printer, [&](auto input) {
    const llvm::StringRef word = kAccessWords[static_cast<std::uint8_t>(std::get<1>(input))];
    printer << word << (word.empty() ? "" : " ") << std::get<0>(input);
  });
  printer << ')';
}

} // namespace moegen::moe
