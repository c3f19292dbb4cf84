#include "Compiler/Session.h"

#include <algorithm>
#include <cstring>
#include <mutex>

#include "Compiler/Emit/KernelName.h"
#include "Compiler/KernelBuilder.h"
#include "Support/Errors.h"
#include "mlir/IR/Verifier.h"
#include "mlir/Parser/Parser.h"
#include "llvm/Support/ErrorHandling.h"

namespace moegen::moe {
namespace {

// Left alone, LLVM aborts when it runs out of memory. This has it do as operator new does. It is our private LLVM, so
// no other in the process is affected.
void handle_exhausted_memory() {
  static std::once_flag installed;
  std::call_once(installed, [] {
    llvm::install_bad_alloc_error_handler([](void * /*data*/, const char * /*reason*/, bool /*diagnose*/) {
      if (const std::new_handler handler = std::get_new_handler())
        handler();
      throw std::bad_alloc();
    });
  });
}

// The first thing to run, before the context allocates.
mlir::DialectRegistry registry() {
  handle_exhausted_memory();
  return dialects();
}

} // namespace

Session::Session() : context_(registry(), mlir::MLIRContext::Threading::DISABLED) {
  context_.loadAllAvailableDialects();
  context_.getDiagEngine().registerHandler(
      [this](mlir::Diagnostic &message) { messages_ += place_of(message.getLocation()) + message.str() + '\n'; });
}

void Session::require(mlir::LogicalResult result) const {
  if (result.failed())
    fail(ErrorKind::Internal, "cannot generate the kernel: ", trim(messages_));
}

BuiltKernel Session::build(const Launch &launch, const std::string &kernel_name) {
  check_kernel_name(kernel_name);
  mlir::OwningOpRef<mlir::ModuleOp> module = mlir::ModuleOp::create(mlir::UnknownLoc::get(&context_));
  auto builder = mlir::OpBuilder::atBlockEnd(module->getBody());
  KernelBuilder kernel(
      launch.spec, KernelOp::create(builder, module->getLoc(), kernel_name, launch.threads).getStages().emplaceBlock());
  launch.spec->build(kernel, launch);
  kernel.finish();
  require(mlir::verify(*module));
  return {std::move(module), kernel.spread()};
}

mlir::OwningOpRef<mlir::ModuleOp> Session::parse(const std::string &text, const std::string &file_name) {
  // The parser recurses, with no limit of its own.
  constexpr std::size_t kLongest = std::size_t{64} << 10;
  constexpr int kMostBrackets = 2000;
  if (text.size() > kLongest ||
      std::ranges::count_if(text, [](char c) { return std::strchr("([{<", c); }) > kMostBrackets)
    refuse(file_name, " is past the limit of 64 KiB and ", kMostBrackets, " brackets for a router");
  // Affine expressions nest without brackets.
  for (const char *keyword : {"affine_map", "affine_set"})
    if (text.find(keyword) != std::string::npos)
      refuse(file_name, " holds an ", keyword, ", which no router has");
  auto module = mlir::parseSourceString<mlir::ModuleOp>(text, mlir::ParserConfig(&context_), file_name);
  if (!module)
    refuse(trim(messages_));
  return module;
}

std::string place_of(mlir::Location location) {
  const auto place = location->findInstanceOf<mlir::FileLineColLoc>();
  return place ? cat(place.getFilename().str(), ':', place.getLine(), ':', place.getColumn(), ": ") : "";
}

} // namespace moegen::moe
