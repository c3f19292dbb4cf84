#include "Compiler/Compiler.h"

#include <algorithm>
#include <cstring>

#include "Compiler/BuildRouter.h"
#include "Compiler/CudaSource.h"
#include "Compiler/KernelWriter.h"
#include "Compiler/LiftRouter.h"
#include "Compiler/Passes.h"
#include "Support/Errors.h"
#include "mlir/IR/Verifier.h"
#include "mlir/Parser/Parser.h"
#include "mlir/Pass/PassManager.h"
#include "mlir/Target/Cpp/CppEmitter.h"

namespace moegen {
namespace {

// MLIR was built without exceptions, so its failures are collected, and thrown once its frames are gone.
class Session {
public:
  Session() : context_(moe::dialects(), mlir::MLIRContext::Threading::DISABLED) {
    context_.loadAllAvailableDialects();
    context_.getDiagEngine().registerHandler([this](mlir::Diagnostic &message) {
      messages_ += moe::place_of(message.getLocation()) + message.str() + '\n';
    });
  }

  mlir::MLIRContext &context() { return context_; }

  void require(mlir::LogicalResult result) const {
    if (result.failed())
      fail(ErrorKind::Internal, "cannot generate the kernel: ", trim(messages_));
  }

  mlir::OwningOpRef<mlir::ModuleOp> build(const RouterSpec &spec, const std::string &kernel_name) {
    check_kernel_name(kernel_name);
    auto module = moe::build_router(context_, spec, kernel_name);
    require(mlir::verify(*module));
    return module;
  }

  mlir::OwningOpRef<mlir::ModuleOp> parse(const std::string &text, const std::string &file_name) {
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

private:
  std::string messages_;
  mlir::MLIRContext context_;
};

} // namespace

std::string default_kernel_name(const RouterSpec &spec) { return cat("moe_route_e", spec.experts, "_k", spec.top_k); }

std::string router_mlir(const RouterSpec &spec, const std::string &kernel_name) {
  Session session;
  std::string text;
  llvm::raw_string_ostream stream(text);
  session.build(spec, kernel_name)->print(stream);
  return text;
}

RouterSpec spec_of_mlir(const std::string &text, const std::string &file_name) {
  Session session;
  return moe::lift_router(*session.parse(text, file_name));
}

Kernel generate_router(const RouterSpec &spec, const Schedule &schedule, const std::string &kernel_name) {
  Session session;
  const auto module = session.build(spec, kernel_name);
  Kernel kernel = {.name = kernel_name,
                   .source = {},
                   .parameters = {},
                   .threads = schedule.threads(),
                   .rows_per_block = schedule.rows_per_block};
  module.get().walk([&](moe::ArgumentOp argument) { kernel.parameters.emplace_back(argument.getName()); });
  module.get().walk([&](moe::PdlWaitOp) { kernel.waits = true; });

  mlir::PassManager passes(&session.context());
  passes.addPass(moe::create_simplify_pass());
  passes.addPass(moe::create_schedule_pass(schedule.name()));
  passes.addPass(moe::create_lowering_pass());
  session.require(passes.run(*module));

  std::string code;
  llvm::raw_string_ostream stream(code);
  session.require(mlir::emitc::translateToCpp(*module, stream));
  kernel.source = banner(spec, schedule, kernel) + with_templates(tidied(moe::name_variables(code)));
  return kernel;
}

Kernel generate_router(const RouterSpec &spec, const Schedule &schedule) {
  return generate_router(spec, schedule, default_kernel_name(spec));
}

} // namespace moegen
