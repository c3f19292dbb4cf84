#include "Compiler/KernelWriter.h"

#include "Compiler/ScalarFunctions.h"
#include "Support/Text.h"
#include "mlir/Dialect/EmitC/IR/EmitC.h"
#include "mlir/IR/OperationSupport.h"
#include "llvm/ADT/StringExtras.h"
#include "llvm/ADT/StringMap.h"
#include "llvm/ADT/TypeSwitch.h"

namespace emitc = mlir::emitc;

namespace moegen::moe {
namespace {

bool is_written(mlir::OpOperand &use) {
  return llvm::TypeSwitch<mlir::Operation *, bool>(use.getOwner())
      .Case([&](FinishLogitsOp op) { return use.get() == op.getOutput(); })
      .Case<PlaceRaggedOp, PlaceFewRaggedOp>([&](auto op) { return use.get() != op.getWeights(); })
      .Case([](EachTurnOp) { return false; })
      .Default([](mlir::Operation *user) { return mlir::hasEffect<mlir::MemoryEffects::Write>(user); });
}

std::string parameter_type(ArgumentOp argument) {
  if (llvm::isa<IndicesType>(argument.getType()))
    return "moe::Indices";
  const auto buffer = llvm::dyn_cast<BufferType>(argument.getType());
  if (!buffer)
    return element_name(argument.getType());
  // No __restrict__: with it, ptxas may move loads above the PDL wait.
  const bool written = llvm::any_of(argument->getUses(), [](mlir::OpOperand &use) { return is_written(use); });
  return cat(written ? "" : "const ", element_name(buffer.getElement()), '*');
}

std::string name_of(mlir::Value result) {
  std::string found;
  llvm::cast<mlir::OpAsmOpInterface>(result.getDefiningOp()).getAsmResultNames([&](mlir::Value value, auto name) {
    if (value == result)
      found = name;
  });
  return found;
}

bool same_function(mlir::Operation *a, mlir::Operation *b) {
  return mlir::OperationEquivalence::isRegionEquivalentTo(&a->getRegion(0), &b->getRegion(0),
                                                          mlir::OperationEquivalence::IgnoreLocations);
}

bool is_word_letter(char letter) { return llvm::isAlnum(letter) || letter == '_'; }

} // namespace

KernelWriter::KernelWriter(mlir::Operation *source, llvm::StringRef name, int threads)
    : name_(name), builder_(source->getLoc(), source) {
  auto arguments = llvm::to_vector(source->getRegion(0).getOps<ArgumentOp>());
  llvm::SmallVector<mlir::Type> types;
  for (ArgumentOp argument : arguments)
    types.push_back(named(parameter_type(argument), argument.getName()));
  auto kernel = emitc::FuncOp::create(builder_, name, builder_.getFunctionType(types, {}));
  kernel.setSpecifiersAttr(
      builder_.getStrArrayAttr({"extern \"C\"", "__global__", cat("__launch_bounds__(", threads, ")")}));
  kernel_ = kernel;
  builder_.setInsertionPointToStart(kernel.addEntryBlock());
  values_.map(arguments, kernel.getArguments());
}

KernelWriter::KernelWriter(KernelOp kernel)
    : KernelWriter(kernel, kernel.getKernelName(), static_cast<int>(kernel.getThreads())) {}

KernelWriter::KernelWriter(RouterOp router, const RouteSchedule &schedule)
    : KernelWriter(router, router.getKernelName(), schedule.threads()) {
  schedule_ = schedule;
  name_layout({"layout.cuh", "Layout", "Experts, lanes a row, experts a load, rows a block."}, "Layout",
              {static_cast<int>(router.getExperts()), schedule.lanes, schedule.vector, schedule.rows_per_block});
  const mlir::Value rows =
      *llvm::find_if(router.getOps<ArgumentOp>(), [](ArgumentOp argument) { return argument.getName() == "rows"; });
  row_ = temporary("row", {"layout.cuh", "this_row", {"Layout"}, {rows}});
}

void KernelWriter::finish() {
  emitc::ReturnOp::create(builder_, mlir::Value());
  builder_.setInsertionPointToStart(kernel_->getBlock());
  for (const llvm::StringRef header : headers_)
    emitc::IncludeOp::create(builder_, header);
}

void KernelWriter::comment(llvm::StringRef text) { emitc::VerbatimOp::create(builder_, "// " + text.str()); }

void KernelWriter::lower(mlir::Operation *stage, const Call &call) {
  if (stage->getNumResults() == 0)
    emit(call, {});
  else
    define(stage->getResult(0), call);
}

void KernelWriter::define(mlir::Value result, const Call &call) {
  if (!result.use_empty())
    values_.map(result, temporary(name_of(result), call));
}

mlir::Value KernelWriter::temporary(llvm::StringRef name, const Call &call) {
  return emit(call, named("const auto", name))->getResult(0);
}

void KernelWriter::name_layout(const Template &layout, llvm::StringRef type, llvm::ArrayRef<int> sizes) {
  headers_.insert(layout.header);
  comment(layout.comment);
  emitc::VerbatimOp::create(builder_,
                            cat("using ", layout.layout, " = moe::", type.str(), '<', moegen::join(sizes, ", "), ">;"));
}

void KernelWriter::open_loop(mlir::Value element, const Call &range) {
  emitc::VerbatimOp::create(builder_, "for (const auto turn : {}) {{", temporary("turns", range));
  values_.map(element,
              emitc::LiteralOp::create(builder_, builder_.getType<emitc::OpaqueType>("auto"), "turn").getResult());
}

void KernelWriter::close_loop() { emitc::VerbatimOp::create(builder_, "}"); }

std::string KernelWriter::device_function_of(mlir::Operation *owner) {
  for (auto &[written, name] : functions_)
    if (same_function(written, owner))
      return name;
  const std::string suffix = functions_.empty() ? "" : std::to_string(functions_.size() + 1);
  const std::string name = cat(name_, llvm::isa<ScoreOp>(owner) ? "_score" : "_formula", suffix);
  functions_.emplace_back(owner, name);

  const mlir::OpBuilder::InsertionGuard in_kernel(builder_);
  builder_.setInsertionPoint(kernel_);
  mlir::Block &body = owner->getRegion(0).front();
  const mlir::Type f32 = builder_.getF32Type();
  auto function = emitc::FuncOp::create(builder_, name, builder_.getFunctionType(body.getArgumentTypes(), f32));
  function.setSpecifiersAttr(builder_.getStrArrayAttr({"MOE_FN"}));
  builder_.setInsertionPointToStart(function.addEntryBlock());
  values_.map(body.getArguments(), function.getArguments());
  for (mlir::Operation &step : body.without_terminator()) {
    const auto operands = llvm::map_to_vector(step.getOperands(), [&](mlir::Value v) { return values_.lookup(v); });
    const std::optional<std::string> called = device_function(step);
    const mlir::Value result =
        called
            ? emitc::CallOpaqueOp::create(builder_, f32, *called, operands).getResult(0)
            : emitc::LiteralOp::create(builder_, f32, float_literal(term_of(step).value_or(Term{}).number)).getResult();
    values_.map(step.getResult(0), result);
  }
  emitc::ReturnOp::create(builder_, values_.lookup(body.getTerminator()->getOperand(0)));
  return name;
}

mlir::Type KernelWriter::named(llvm::StringRef type, llvm::StringRef name) {
  std::string unique = name.str();
  for (int count = 2; !names_.insert(unique).second; ++count)
    unique = cat(name.str(), count);
  return builder_.getType<emitc::OpaqueType>(cat(type.str(), " /*", unique, "*/"));
}

mlir::Operation *KernelWriter::emit(const Call &call, mlir::TypeRange results) {
  headers_.insert(call.header);
  const auto text = [&](const std::string &code) -> mlir::Attribute {
    return builder_.getAttr<emitc::OpaqueAttr>(code);
  };
  llvm::SmallVector<mlir::Value> operands;
  llvm::SmallVector<mlir::Attribute> arguments;
  for (const auto &argument : call.arguments) {
    if (const auto *value = std::get_if<mlir::Value>(&argument)) {
      arguments.push_back(builder_.getIndexAttr(static_cast<std::int64_t>(operands.size())));
      operands.push_back(values_.lookupOrDefault(*value));
    } else {
      arguments.push_back(text(std::get<std::string>(argument)));
    }
  }
  const auto list = [&](llvm::ArrayRef<mlir::Attribute> all) {
    return all.empty() ? nullptr : builder_.getArrayAttr(all);
  };
  return emitc::CallOpaqueOp::create(builder_, results, "moe::" + call.function.str(), operands,
                                     operands.size() == arguments.size() ? nullptr : list(arguments),
                                     list(llvm::map_to_vector(call.template_arguments, text)));
}

std::string element_name(mlir::Type type) {
  if (type.isF32())
    return "float";
  if (type.isFloat())
    return type.isBF16() ? "moe::bf16" : "moe::f16";
  if (type.isInteger(1))
    return "unsigned char";
  if (type.isInteger(64))
    return "moe::i64";
  return type.isUnsignedInteger() ? "unsigned" : "int";
}

std::string float_literal(float value) {
  const std::string text = shortest(value);
  return text + (text.find_first_of(".e") == std::string::npos ? ".0F" : "F");
}

std::string name_variables(llvm::StringRef source) {
  std::string named;
  llvm::StringMap<llvm::StringRef> names;
  while (!source.empty()) {
    if (source.consume_front("/*")) {
      const auto [name, rest] = source.split("*/ ");
      names[rest.take_while(is_word_letter)] = name;
      source = rest;
    }
    if (source.starts_with("\n}"))
      names.clear(); // each function numbers its variables afresh
    const llvm::StringRef word = is_word_letter(source[0]) ? source.take_while(is_word_letter) : source.take_front();
    named += names.contains(word) ? names[word] : word;
    source = source.drop_front(word.size());
  }
  return named;
}

} // namespace moegen::moe
