#include "Compiler/Dialect.h"
#include "Compiler/ScalarFunctions.h"
#include "Spec/Meaning.h"
#include "llvm/ADT/StringExtras.h"
#include "llvm/ADT/StringSet.h"
#include "llvm/ADT/TypeSwitch.h"

namespace moegen::moe {
namespace {

using mlir::LogicalResult;
using mlir::success;

// Names are printed into the CUDA source.
bool is_identifier(llvm::StringRef name) {
  return !name.empty() && !llvm::isDigit(name.front()) &&
         llvm::all_of(name, [](char letter) { return llvm::isAlnum(letter) || letter == '_'; });
}

std::optional<int> experts_in(mlir::Type type) {
  return llvm::TypeSwitch<mlir::Type, std::optional<int>>(type)
      .Case<PerExpertType, SharedType, MaskType>([](auto sized) { return sized.getExperts(); })
      .Default([](mlir::Type) { return std::nullopt; });
}

int experts_of(mlir::Operation *stage) { return static_cast<int>(stage->getParentOfType<RouterOp>().getExperts()); }

bool may_precede_wait(mlir::Operation &stage) {
  auto load = llvm::dyn_cast<LoadTableOp>(stage);
  return llvm::isa<ArgumentOp, PdlTriggerOp>(stage) || mlir::isMemoryEffectFree(&stage) || (load && load.getConstant());
}

LogicalResult verify_pdl(RouterOp router) {
  const auto waits = router.getOps<PdlWaitOp>();
  if (waits.empty())
    return router.getOps<PdlTriggerOp>().empty() ? success() : router.emitOpError("has a trigger but no wait");
  for (mlir::Operation &stage : llvm::make_range(router.getBody()->begin(), (*waits.begin())->getIterator()))
    if (!may_precede_wait(stage))
      return stage.emitOpError("touches global memory before the wait");
  return success();
}

LogicalResult verify_arguments(RouterOp router) {
  llvm::StringSet<> names;
  for (ArgumentOp argument : router.getOps<ArgumentOp>())
    if (!is_identifier(argument.getName()) || !names.insert(argument.getName()).second)
      return argument.emitOpError("needs a name that is an identifier and is its own");
  return names.contains("rows") ? success() : router.emitOpError("needs an argument named rows");
}

template <class Append> LogicalResult verify_appended(Append op) {
  const bool grows = op.getType().getCount() > op.getInput().getType().getCount();
  return grows ? success() : op.emitOpError("must add at least one column");
}

} // namespace

LogicalResult RouterOp::verifyRegions() {
  if (!is_identifier(getKernelName()))
    return emitOpError("needs a name that is an identifier");
  if (getExperts() > kMostExperts)
    return emitOpError("has more than ") << kMostExperts << " experts";
  for (mlir::Operation &stage : *getBody()) {
    if (stage.getDialect() != (*this)->getDialect())
      return stage.emitOpError("is not a stage of a router");
    for (const mlir::Type type : stage.getResultTypes())
      if (experts_in(type).value_or(experts_of(&stage)) != experts_of(&stage))
        return stage.emitOpError("must have the router's ") << getExperts() << " experts";
  }
  return success(verify_arguments(*this).succeeded() && verify_pdl(*this).succeeded());
}

LogicalResult ScoreOp::verifyRegions() {
  mlir::Block &body = *getBody();
  if (body.getNumArguments() != 1 || !body.getArgument(0).getType().isF32())
    return emitOpError("needs a function of one f32");
  if (!llvm::isa<YieldOp>(body.back()))
    return emitOpError("must end in moe.yield");
  for (mlir::Operation &step : body.without_terminator())
    if (!term_of(step))
      return step.emitOpError("cannot be part of a score");
  return success();
}

LogicalResult KeepGroupsOp::verify() {
  if (experts_of(*this) % getGroups() != 0)
    return emitOpError("needs groups that divide the experts");
  return getKept() <= getGroups() ? success() : emitOpError("keeps more groups than there are");
}

LogicalResult TopKOp::verify() {
  int available = experts_of(*this);
  if (auto groups = getAmong() ? getAmong().getDefiningOp<KeepGroupsOp>() : nullptr)
    available = available / static_cast<int>(groups.getGroups()) * static_cast<int>(groups.getKept());
  const int most = std::min(available, kMostTopK);
  const int count = getIds().getType().getCount();
  return count >= 1 && count <= most ? success() : emitOpError("must choose from 1 to ") << most << " experts";
}

LogicalResult RenormalizeOp::verify() {
  const llvm::APFloat epsilon = getEpsilon();
  const bool valid = epsilon.isZero() || (epsilon.isFinite() && !epsilon.isNegative());
  return valid ? success() : emitOpError("needs an epsilon that is finite and not negative");
}

LogicalResult AppendIdsOp::verify() { return verify_appended(*this); }

LogicalResult AppendWeightsOp::verify() { return verify_appended(*this); }

LogicalResult StoreOp::verify() {
  const bool matches = getColumns().getType().getElement().isFloat() == getOutput().getType().getElement().isFloat();
  return matches ? success() : emitOpError("must store weights as floats and ids as integers");
}

} // namespace moegen::moe
