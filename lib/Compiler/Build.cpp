#include "Compiler/Build.h"

#include "Compiler/SortBuilder.h"

namespace moegen::moe {
namespace {

void build_stages(KernelBuilder &kernel, const Launch &launch) {
  if (router_of(launch.spec))
    build_router(kernel, launch);
  else if (const auto activation = activation_of(launch.spec))
    build_activation(kernel, *activation, launch.schedule.activation.value());
  else if (sort_of(launch.spec))
    SortBuilder(kernel, launch).build();
  else
    build_gate(kernel, launch);
}

} // namespace

mlir::OwningOpRef<mlir::ModuleOp> build_module(mlir::MLIRContext &context, const Launch &launch,
                                               std::string_view kernel_name) {
  const mlir::Location nowhere = mlir::UnknownLoc::get(&context);
  mlir::OwningOpRef<mlir::ModuleOp> module = mlir::ModuleOp::create(nowhere);
  auto builder = mlir::OpBuilder::atBlockEnd(module->getBody());
  const std::optional<RouterSpec> router = router_of(launch.spec);
  mlir::Region &stages =
      router ? RouterOp::create(builder, nowhere, kernel_name, router->experts, /*schedule=*/nullptr).getStages()
             : KernelOp::create(builder, nowhere, kernel_name, launch.threads).getStages();
  KernelBuilder kernel(launch.spec, stages.emplaceBlock());
  build_stages(kernel, launch);
  if (!router || parts_of(launch.spec).size() > 1)
    kernel.drop_unused_arguments();
  return module;
}

} // namespace moegen::moe
