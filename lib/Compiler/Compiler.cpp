#include "Compiler/Compiler.h"

#include <algorithm>
#include <cstring>
#include <mutex>

#include "Compiler/Build.h"
#include "Compiler/CudaSource.h"
#include "Compiler/KernelWriter.h"
#include "Compiler/LiftRouter.h"
#include "Compiler/Passes.h"
#include "Spec/Names.h"
#include "Support/Errors.h"
#include "mlir/IR/Verifier.h"
#include "mlir/Parser/Parser.h"
#include "mlir/Pass/PassManager.h"
#include "mlir/Target/Cpp/CppEmitter.h"
#include "llvm/Support/ErrorHandling.h"

namespace moegen {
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

// MLIR was built without exceptions, so its failures are collected, and thrown once its frames are gone.
class Session {
public:
  Session() : context_(dialects(), mlir::MLIRContext::Threading::DISABLED) {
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

  mlir::OwningOpRef<mlir::ModuleOp> build(const Launch &launch, const std::string &kernel_name) {
    check_kernel_name(kernel_name);
    auto module = moe::build_module(context_, launch, kernel_name);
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
  // The first thing to run, before the context allocates.
  static mlir::DialectRegistry dialects() {
    handle_exhausted_memory();
    return moe::dialects();
  }

  std::string messages_;
  mlir::MLIRContext context_;
};

const char *task_name(Task task) {
  return std::array{
      "gate", "gate_parts", "add_parts", "route", "count", "sort", "sort_few", "activate"}[static_cast<std::size_t>(
      task)];
}

std::string usual_name(const Launch &launch) {
  if (const auto router = router_of(launch.spec))
    return cat("moe_route_", router->sort == Sort::None ? "e" : "sort_e", router->experts, "_k", router->top_k);
  if (const auto activation = activation_of(launch.spec))
    return cat("moe_", name_of(activation->formula), "_d", activation->width);
  if (const auto sort = sort_of(launch.spec))
    return cat("moe_", task_name(launch.task), "_e", sort->experts, "_k", sort->top_k);
  const auto &gate = std::get<GateSpec>(launch.spec);
  return cat("moe_", task_name(launch.task), "_e", gate.experts, "_h", gate.hidden_size);
}

std::string name_among(std::span<const Launch> launches, const Launch &launch, const std::optional<std::string> &name) {
  if (!name)
    return usual_name(launch);
  return launches.size() == 1 ? *name : cat(*name, '_', task_name(launch.task));
}

// Its source is the kernel alone, with the device library as #includes.
Kernel bare_kernel(const Launch &launch, const std::string &name) {
  Session session;
  const auto module = session.build(launch, name);
  Kernel kernel = {.name = name, .threads = launch.threads, .grid = launch.grid};
  module.get().walk([&](moe::ArgumentOp argument) { kernel.parameters.emplace_back(argument.getName()); });
  module.get().walk([&](moe::PdlWaitOp) { kernel.waits = true; });

  mlir::PassManager passes(&session.context());
  passes.addPass(moe::create_simplify_pass());
  passes.addPass(moe::create_schedule_pass(launch.schedule.route ? launch.schedule.route->name() : ""));
  passes.addPass(moe::create_lowering_pass());
  session.require(passes.run(*module));

  std::string code;
  llvm::raw_string_ostream stream(code);
  session.require(mlir::emitc::translateToCpp(*module, stream));
  kernel.source = tidied(moe::name_variables(code));
  return kernel;
}

} // namespace

Kernel generate_kernel(const Launch &launch, const std::optional<std::string> &name) {
  return generate_program({&launch, 1}, name).kernels.front();
}

Program generate_program(std::span<const Launch> launches, const std::optional<std::string> &name,
                         std::span<const std::string> more_flags) {
  Program program;
  std::string banners;
  std::string code;
  for (const Launch &launch : launches) {
    Kernel &kernel = program.kernels.emplace_back(bare_kernel(launch, name_among(launches, launch, name)));
    const std::string comment =
        banner(launch, kernel, launches.size() == 1 ? emit_command(launch.spec, launch.schedule, more_flags) : "");
    banners += comment;
    code += kernel.source;
    kernel.source = comment + with_templates(kernel.source);
  }
  program.source = launches.size() == 1 ? program.kernels.front().source : banners + with_templates(code);
  return program;
}

std::string program_mlir(const AnySpec &spec, std::span<const Launch> launches,
                         const std::optional<std::string> &name) {
  Session session;
  std::string text;
  llvm::raw_string_ostream stream(text);
  for (Launch launch : launches) {
    if (auto *router = std::get_if<RouterSpec>(&launch.spec)) {
      router->scale = std::get<RouterSpec>(spec).scale;
      router->shared_weight = std::get<RouterSpec>(spec).shared_weight;
    }
    session.build(launch, name_among(launches, launch, name))->print(stream);
  }
  return text;
}

RouterSpec spec_of_mlir(const std::string &text, const std::string &file_name) {
  Session session;
  return moe::lift_router(*session.parse(text, file_name));
}

} // namespace moegen
