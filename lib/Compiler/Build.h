// From a spec to the dialect: its steps, one op each and none left out. Rewrites make it fast.
#pragma once

#include <string_view>

#include "Compiler/KernelBuilder.h"
#include "Spec/Launches.h"
#include "mlir/IR/OwningOpRef.h"

namespace moegen::moe {

// A router alone needs no schedule here.
mlir::OwningOpRef<mlir::ModuleOp> build_module(mlir::MLIRContext &context, const Launch &launch,
                                               std::string_view kernel_name);

void build_router(KernelBuilder &kernel, const Launch &launch);
void build_gate(KernelBuilder &kernel, const Launch &launch);
void build_activation(KernelBuilder &kernel, const ActivationSpec &spec, const ActivationSchedule &schedule);

} // namespace moegen::moe
